#include "collector/begun_wait.h"

#include "base/clock.h"
#include "gtest/gtest.h"

namespace stepscope {
namespace {

constexpr uint64_t kMs = kMillisecond;

class BegunWaitTest : public testing::Test {
 protected:
  BegunWaitTest() {
    Send({.header = Header(RECORD_WAIT_BEGIN, 100, 50, 20), .state = STATE_SLEEPING});
  }

  static record_header Header(uint32_t kind, int time_ms, int cpu_ms, int blocked_ms) {
    return {.kind = kind,
            .time_ns = time_ms * kMs,
            .cpu_ns = cpu_ms * kMs,
            .blocked_ns = blocked_ms * kMs};
  }
  std::optional<stack_record> Send(const stack_record& record) {
    return wait_.OnRecord({reinterpret_cast<const uint8_t*>(&record), sizeof record});
  }

  BegunWait wait_;
};

TEST_F(BegunWaitTest, AWaitThatWasSentIsNotMadeUp) {
  EXPECT_FALSE(Send({.header = Header(RECORD_WAIT, 109, 50, 28), .wait_blocked_ns = 8 * kMs}));
  EXPECT_FALSE(Send({.header = Header(RECORD_SAMPLE, 110, 51, 28)}));
}

TEST_F(BegunWaitTest, TheNextRecordsTotalsEndAMissedWaitOnce) {
  const stack_record end =
      Send({.header = Header(RECORD_PROBE, 110, 51, 28)}).value_or(stack_record());
  EXPECT_EQ(end.header.kind, RECORD_WAIT);
  EXPECT_EQ(end.header.time_ns, 109 * kMs);
  EXPECT_EQ(end.header.cpu_ns, 50 * kMs);
  EXPECT_EQ(end.header.blocked_ns, 28 * kMs);
  EXPECT_EQ(end.wait_blocked_ns, 8 * kMs);
  EXPECT_EQ(end.wait_queued_ns, 1 * kMs);
  EXPECT_EQ(end.state, STATE_SLEEPING);
  EXPECT_FALSE(Send({.header = Header(RECORD_SAMPLE, 111, 52, 28)}));
}

TEST_F(BegunWaitTest, ALaterWaitIsNoPartOfTheMissedOne) {
  const stack_record end =
      Send({.header = Header(RECORD_WAIT, 140, 51, 58), .wait_blocked_ns = 30 * kMs})
          .value_or(stack_record());
  EXPECT_EQ(end.wait_blocked_ns, 8 * kMs);
  EXPECT_EQ(end.wait_queued_ns, 1 * kMs);
}

TEST_F(BegunWaitTest, NothingIsMadeUpAcrossLostRecords) {
  EXPECT_FALSE(Send({.header = Header(RECORD_SAMPLE, 900, 450, 420)}));
}

}  // namespace
}  // namespace stepscope
