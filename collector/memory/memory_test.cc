#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/clock.h"
#include "collector/bpf/records.h"
#include "collector/memory/glibc_malloc.h"
#include "collector/memory/growth_signs.h"
#include "collector/memory/memory_limit.h"
#include "collector/memory/shared_growth.h"
#include "gtest/gtest.h"

namespace stepscope {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr char kMeminfo[] =
    "MemTotal: 1048576 kB\nMemAvailable: 524288 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n";

TEST(MemoryLimit, IsTheCgroupWithLeastLeftOnceItsCacheIsDropped) {
  const std::string root = testing::TempDir() + "cgroups";
  const auto write = [&](const std::string& folder, const std::string& limit, int64_t used,
                         int64_t cache) {
    std::filesystem::create_directories(root + folder);
    std::ofstream(root + folder + "/memory.max") << limit << "\n";
    std::ofstream(root + folder + "/memory.current") << used * kMebibyte << "\n";
    std::ofstream(root + folder + "/memory.stat")
        << "anon 5\ninactive_file " << cache * kMebibyte << "\nactive_file 0\n";
  };
  write("/pod", "419430400", 390, 90);
  write("/pod/job", "314572800", 100, 0);
  write("/free", "max", 100, 0);
  const std::string mounts = "1 2 0:3 / " + root + " rw - cgroup2 cgroup2 rw\n";
  const MemoryLimit pod =
      NearestMemoryLimit("0::/pod/job\n", mounts, kMeminfo).value_or(MemoryLimit());
  EXPECT_EQ(pod.cgroup, "/pod");
  EXPECT_EQ(pod.available_bytes, 100 * kMebibyte);
  const MemoryLimit host =
      NearestMemoryLimit("0::/free\n", mounts, kMeminfo).value_or(MemoryLimit());
  EXPECT_EQ(host.cgroup, "");
  EXPECT_EQ(host.available_bytes, 512 * kMebibyte);
}

TEST(GrowthSigns, TakeSeveralNewHighsAndEndWithThem) {
  GrowthSigns signs;
  int64_t time_ns = 0;
  const auto add = [&](int64_t mebibytes) {
    signs.Add(time_ns += kSecond / 4, mebibytes * kMebibyte);
    return signs.IsGrowing(time_ns);
  };
  for (const int64_t floor : {300, 400, 300, 400, 300, 400, 402}) EXPECT_FALSE(add(floor));
  EXPECT_TRUE(add(404));
  for (int i = 0; i < 10; ++i) add(404);
  EXPECT_FALSE(add(404));
}

TEST(GrowthSigns, AreSeenBelowAnEarlierPeak) {
  GrowthSigns signs;
  int64_t time_ns = 0;
  for (const int64_t floor : {900, 100, 102, 104, 106, 108, 110})
    signs.Add(time_ns += kSecond / 4, floor * kMebibyte);
  EXPECT_TRUE(signs.IsGrowing(time_ns));
}

// All in mebibytes.
int64_t Counted(SharedGrowth& growth, int64_t at_record, int64_t own_now, int64_t hosts_now) {
  const SharedGrowth::Totals totals{own_now * kMebibyte, hosts_now * kMebibyte};
  return growth.Update(at_record * kMebibyte, [&] { return totals; }) / kMebibyte;
}

TEST(SharedGrowth, CountsAsFarAsTheHostsGrows) {
  SharedGrowth growth;
  EXPECT_EQ(Counted(growth, 16, 16, 500), 0);
  EXPECT_EQ(Counted(growth, 32, 32, 500), 0);
  EXPECT_EQ(Counted(growth, 48, 48, 512), 12);
  EXPECT_EQ(Counted(growth, 64, 64, 600), 28);
  EXPECT_EQ(Counted(growth, 54, 54, 590), 18);
}

TEST(SharedGrowth, RecordsThatAreReadLateKeepTheirOwnAmounts) {
  SharedGrowth growth;
  EXPECT_EQ(Counted(growth, 16, 16, 516), 0);
  EXPECT_EQ(Counted(growth, 32, 64, 564), 16);
  EXPECT_EQ(Counted(growth, 48, 64, 564), 32);
  // The process has freed it all since.
  EXPECT_EQ(Counted(growth, 64, 0, 500), 48);
  EXPECT_EQ(Counted(growth, 80, 0, 500), 64);
}

TEST(LiveBlocks, ABlockIsFreedByAnyThatOverlapsIt) {
  std::vector<uint64_t> freed;
  LiveBlocks blocks(
      [&](const LiveBlock& block, int64_t /*time_ns*/) { freed.push_back(block.address); });
  for (const uint64_t address : {1000, 2000, 3000, 4000})
    blocks.Add({.address = address, .size = 1000});
  blocks.Reuse(2999, 1001, 0);
  EXPECT_EQ(freed, (std::vector<uint64_t>{2000, 3000}));
}

class Heap : public Memory {
 public:
  bool Read(uint64_t address, void* out, size_t size) override {
    if (address + size > sizeof words) return false;
    std::memcpy(out, reinterpret_cast<char*>(words) + address, size);
    return true;
  }
  uint64_t words[2048] = {};
};

TEST(GlibcMalloc, ABlockIsInUseUntilItsHeadersOrTwoChangesSayOtherwise) {
  Heap heap;
  LiveBlock block{.address = 16, .size = 4096};
  heap.words[1] = 4096 | CHUNK_PREVIOUS_IN_USE;
  EXPECT_FALSE(IsStillAllocated(heap, block));
  heap.words[1 + 512] = 32 | CHUNK_PREVIOUS_IN_USE;
  EXPECT_TRUE(IsStillAllocated(heap, block));
  block.seen_ns = 1;
  ++heap.words[2];  // A reference count.
  ++heap.words[11];
  EXPECT_TRUE(IsStillAllocated(heap, block));
  EXPECT_TRUE(IsStillAllocated(heap, block));
  ++heap.words[11];
  EXPECT_FALSE(IsStillAllocated(heap, block));
  heap.words[1] = 8192;
  EXPECT_FALSE(IsStillAllocated(heap, block));
}

}  // namespace
}  // namespace stepscope
