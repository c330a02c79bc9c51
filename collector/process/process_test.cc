#include <gtest/gtest.h>
#include <unistd.h>

#include "collector/process/address_space.h"
#include "collector/process/module_cache.h"

namespace stepscope {
namespace {

TEST(Maps, KeepsExecutableRangesAndWholePaths) {
  const auto ranges = ParseMaps(
      "1000-2000 r--p 00000000 fe:00 5 /a\n"
      "2000-3000 r-xp 00001000 fe:00 5      /my dir/a (deleted)\n"
      "3000-4000 rwxp 00000000 00:00 0 \n");
  ASSERT_EQ(ranges.size(), 2);
  EXPECT_EQ(ranges[0].path, "/my dir/a (deleted)");
  EXPECT_EQ(ranges[0].file_offset, 0x1000);
  EXPECT_EQ(ranges[1].inode, 0);
}

TEST(AddressSpace, ANewRegionCoversWhatWasThere) {
  AddressSpace space;
  space.Map({10, 50, 1});
  space.Map({60, 70, 2});
  space.Map({20, 30, 3});
  space.Map({45, 65, 4});
  std::string seen;
  for (uint64_t address = 5; address < 75; address += 5) {
    const CodeRegion* region = space.Find(address);
    seen += region == nullptr ? "-" : std::to_string(region->bias);
  }
  EXPECT_EQ(seen, "-113311144442-");
}

TEST(ModuleCache, NamesThisProgramsOwnCodeAndSharesItsFile) {
  ModuleCache cache;
  AddressSpace space;
  for (const MappedRange& range : ReadMaps(getpid())) space.Map(cache.RegionFor(getpid(), range));
  const auto address = reinterpret_cast<uint64_t>(&ParseMaps);
  const CodeRegion* region = space.Find(address);
  ASSERT_NE(region, nullptr);
  const SymbolTable& symbols = region->module->symbols();
  EXPECT_NE(symbols.NameOf(*symbols.Covering(address - region->bias)).find("ParseMaps"),
            std::string::npos);
  EXPECT_EQ(cache.OpenPath(getpid(), region->module->path()), region->module);
  EXPECT_EQ(cache.OpenPath(getpid(), "/dev/null"), nullptr);
}

}  // namespace
}  // namespace stepscope
