#include "collector/symbols/symbolizer.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <link.h>

#include <string>

namespace stepscope {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

// Names this function, as if the test's program were the file at `path`.
[[gnu::noinline]] Function NameSelf(const std::string& path, Symbolizer::Lines lines) {
  const Module module(path, ElfFile::Open(UniqueFd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC))),
                      TargetRoot());
  const uint64_t address = reinterpret_cast<uint64_t>(&NameSelf) - _r_debug.r_map->l_addr;
  Symbolizer symbolizer([] { return INT64_MAX; }, lines);
  return *symbolizer.NativeFramesAt(module, address)[0]->function;
}

TEST(Symbolizer, ARuntimesFramesHaveNamesAndNoFilesUnlessAllLinesAreWanted) {
  for (const char* path :
       {"/env/lib/libstdc++.so.6.0.34", "/lib/libc.so.6", "/lib/libc-2.31.so", "/env/bin/python"}) {
    const Function function = NameSelf(path, Symbolizer::Lines::kNotOfRuntimes);
    EXPECT_THAT(function.name, HasSubstr("NameSelf")) << path;
    EXPECT_EQ(function.file, "") << path;
    EXPECT_THAT(NameSelf(path, Symbolizer::Lines::kAll).file, EndsWith("symbolizer_test.cc"));
  }
}

TEST(Symbolizer, OtherLibrariesHaveFiles) {
  for (const char* path : {"/env/lib/libtorch_python.so", "/usr/lib/libcurl.so.4",
                           "/job/python_worker", "/job/fast.cpython-312-x86_64-linux-gnu.so"}) {
    EXPECT_THAT(NameSelf(path, Symbolizer::Lines::kNotOfRuntimes).file,
                EndsWith("symbolizer_test.cc"));
  }
}

}  // namespace
}  // namespace stepscope
