#include "collector/symbols/kernel_symbols.h"

#include <gtest/gtest.h>

#include <sstream>

namespace stepscope {
namespace {

TEST(KernelSymbols, NamesCodeOnly) {
  const KernelSymbols symbols(std::istringstream(
      "ffffffff81000200 t helper.isra.0\t[mod]\nffffffff81000000 T schedule\nffffffff81000100 D "
      "data\n"));
  EXPECT_EQ(symbols.NameAt(0xffffffff81000110), "schedule");
  EXPECT_EQ(symbols.NameAt(0xffffffff81000210), "helper");
  EXPECT_EQ(symbols.NameAt(0xffffffffc0000000), "");
}

TEST(KernelSymbols, HiddenAddressesNameNothing) {
  EXPECT_EQ(KernelSymbols(std::istringstream("0000000000000000 T schedule\n")).NameAt(16), "");
}

}  // namespace
}  // namespace stepscope
