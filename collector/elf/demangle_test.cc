#include "collector/elf/demangle.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(Demangle, CopiesAndVersionsAreOneFunction) {
  EXPECT_EQ(Demangle("_Z10train_stepi.part.0.cold"), "train_step(int)");
  EXPECT_EQ(Demangle("clock_nanosleep@@GLIBC_2.17"), "clock_nanosleep");
  EXPECT_EQ(Demangle("main.main"), "main.main");
  EXPECT_EQ(Demangle("_Zjunk"), "_Zjunk");
  EXPECT_EQ(Demangle("_ZN3job4step17h0123456789abcdefE"), "job::step");
}

TEST(Demangle, PlainNames) {
  EXPECT_EQ(PlainName("std::pair<int, int> ns::T<float>::Step<1>(int, void (*)()) const"),
            "ns::T::Step");
  EXPECT_EQ(PlainName("(anonymous namespace)::load[abi:cxx11]()"), "load");
  EXPECT_EQ(PlainName("Net::operator()(int)"), "Net::operator()");
  EXPECT_EQ(PlainName("operator<<(A&, B)"), "operator<<");
  EXPECT_EQ(PlainName("run()::{lambda()#1}::operator()() const"), "run::{lambda#1}::operator()");
}

}  // namespace
}  // namespace stepscope
