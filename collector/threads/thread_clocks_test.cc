#include "collector/threads/thread_clocks.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/perf_event.h>

namespace stepscope {
namespace {

using Kind = ThreadEvent::Kind;
using testing::ElementsAre;

class ThreadClocksTest : public testing::Test {
 protected:
  ThreadClocksTest() { Add(Kind::kFound, 1000, /*runnable=*/true); }

  void Add(Kind kind, int64_t time_ns, bool runnable = false, int32_t tid = 7) {
    ThreadEvent event{kind, time_ns, {7, tid}, {7, 7}, runnable};
    if (kind == Kind::kSample) event.stack.resize(sizeof(stack_record));
    clocks_.Add(std::move(event));
  }
  template <typename Record>
  const Record& Last() {
    return *reinterpret_cast<const Record*>(clocks_.records().back().data());
  }
  std::vector<uint32_t> Kinds() {
    std::vector<uint32_t> kinds;
    for (const auto& bytes : clocks_.records()) kinds.push_back(bytes[0]);
    return kinds;
  }

  ThreadClocks clocks_{100};
};

TEST_F(ThreadClocksTest, SplitsTimeBySwitches) {
  Add(Kind::kSwitchOut, 1030);
  Add(Kind::kSwitchIn, 1230);
  EXPECT_EQ(Last<stack_record>().wait_blocked_ns, 200);
  EXPECT_EQ(Last<stack_record>().flags, STACK_EXACT);
  Add(Kind::kSwitchOut, 1240, /*runnable=*/true);
  Add(Kind::kSwitchIn, 1245);
  Add(Kind::kExit, 1250);
  EXPECT_THAT(Kinds(), ElementsAre(RECORD_FOUND, RECORD_WAIT, RECORD_EXIT));
  EXPECT_EQ(Between({1000}, MomentOf(Last<record_header>())), (TimeSplit{45, 5, 200}));
}

TEST_F(ThreadClocksTest, ShortWaitsAreSampledByTheirSum) {
  for (int64_t now = 1000; now < 3000; now += 20) {
    Add(Kind::kSwitchOut, now + 10);
    Add(Kind::kSwitchIn, now + 20);
  }
  EXPECT_EQ(std::ranges::count(Kinds(), RECORD_WAIT), 10);
}

TEST_F(ThreadClocksTest, AThreadThatExecsTakesTheMainThreadsPlace) {
  Add(Kind::kFork, 1010, false, 8);
  Add(Kind::kSwitchIn, 1020, false, 8);
  Add(Kind::kExit, 1030);
  Add(Kind::kExec, 1040);
  EXPECT_EQ(Last<task_record>().related_tid, 8);
  EXPECT_EQ(Last<task_record>().header.cpu_ns, 20);
  EXPECT_EQ(clocks_.Find(8), nullptr);
}

TEST_F(ThreadClocksTest, ThinningKeepsItsShareOfSamples) {
  clocks_.Thin(400);
  for (int i = 1; i <= 20; ++i) Add(Kind::kSample, 1000 + 100 * i);
  EXPECT_EQ(std::ranges::count(Kinds(), RECORD_SAMPLE), 5);
}

TEST(ParseThreadEvent, RefusesASampleThatIsCutAnywhere) {
  std::vector<uint64_t> words = {PERF_RECORD_SAMPLE, 7, 1000, 0, PERF_SAMPLE_REGS_ABI_64};
  words.resize(words.size() + 17, 0x5000);
  words.insert(words.end(), {16, 1, 2, 8});
  const std::span<const uint8_t> bytes(reinterpret_cast<uint8_t*>(words.data()), 8 * words.size());
  EXPECT_EQ(ParseThreadEvent(bytes).value_or(ThreadEvent()).stack.size(),
            sizeof(stack_record) + RED_ZONE_BYTES + 8);
  for (size_t size = 0; size < bytes.size() - 8; ++size) {
    EXPECT_FALSE(ParseThreadEvent(bytes.first(size))) << size;
  }
}

}  // namespace
}  // namespace stepscope
