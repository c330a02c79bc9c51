#include "collector/known_waits.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr uint64_t kKey = 7;
constexpr uint64_t kStackAddress = 0x7000;

CodeRegion RegionOfANewModule() {
  auto file = ElfFile::Open(UniqueFd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)));
  return {.start = 0x1000,
          .end = 0x2000,
          .module = std::make_shared<Module>("job", std::move(file), TargetRoot())};
}

// read() at 0x1100 has been called from load() at 0x1200, and that from main() at 0x1300.
class KnownWaitsTest : public testing::Test {
 protected:
  KnownWaitsTest() {
    space_.Map(RegionOfANewModule());
    const CodeRegion* region = space_.Find(0x1000);
    native_.frames = {{region, 0x1100, kStackAddress},
                      {region, 0x11ff, kStackAddress + 16},
                      {region, 0x12ff, kStackAddress + 32}};
    raw_.Add(region->module, 0x1100);
  }

  void Add(int64_t time_ns = kSecond) { waits_.Add(kKey, native_, raw_, time_ns); }
  const KnownWaits::Stacks* Find() {
    return waits_.Find(
        kKey, space_,
        {kStackAddress, {reinterpret_cast<const uint8_t*>(words_.data()), sizeof words_}});
  }

  AddressSpace space_;
  std::array<uint64_t, 4> words_ = {1, 0x1200, 2, 0x1300};
  NativeStack native_;
  RawStack raw_;
  KnownWaits waits_;
};

TEST_F(KnownWaitsTest, AStackThatCameTwiceIsKnownWhateverItsVariablesHold) {
  Add();
  EXPECT_EQ(Find(), nullptr);
  Add();
  words_[0] = words_[2] = 99;
  ASSERT_NE(Find(), nullptr);
  EXPECT_EQ(Find()->raw.locations, raw_.locations);
}

TEST_F(KnownWaitsTest, AnotherCallerAtTheSameDepthIsNotKnown) {
  Add();
  Add();
  words_[3] = 0x1310;
  EXPECT_EQ(Find(), nullptr);
}

TEST_F(KnownWaitsTest, AnotherLibraryAtTheSameAddressIsNotKnown) {
  Add();
  Add();
  space_.Map(RegionOfANewModule());
  EXPECT_EQ(Find(), nullptr);
}

TEST_F(KnownWaitsTest, ACutStackIsNotKept) {
  native_.end = StackEnd::kCopyTooShort;
  Add();
  Add();
  EXPECT_EQ(Find(), nullptr);
}

TEST_F(KnownWaitsTest, OldStacksAreLetGo) {
  Add();
  Add();
  Add(60 * kSecond);
  EXPECT_EQ(Find(), nullptr);
}

}  // namespace
}  // namespace stepscope
