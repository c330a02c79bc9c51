#include "collector/poll_interval.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(PollInterval, SamplesAloneAreCalmAfterASecond) {
  PollInterval interval(kSecond);
  interval.OnRecord(RECORD_SAMPLE, 2 * kSecond);
  EXPECT_EQ(interval.At(2 * kSecond), PollInterval::kBusyNs);
  EXPECT_EQ(interval.At(2 * kSecond + 1), PollInterval::kCalmNs);
}

TEST(PollInterval, ASteadyPythonLoopIsCalmUntilItForks) {
  PollInterval interval(kSecond);
  interval.OnRecord(RECORD_PYTHON, 3 * kSecond);
  EXPECT_EQ(interval.At(3 * kSecond), PollInterval::kBusyNs);
  interval.OnRecord(RECORD_WATCH, 7 * kSecond);
  EXPECT_EQ(interval.At(7 * kSecond), PollInterval::kCalmNs);
  interval.OnRecord(RECORD_FORK, 8 * kSecond);
  EXPECT_EQ(interval.At(8 * kSecond), PollInterval::kBusyNs);
}

TEST(PollInterval, ALongCalmIsSteadyUnlessHitsComeInFlurries) {
  PollInterval interval(kSecond);
  int64_t now_ns = kSecond;
  while (now_ns < 20 * kSecond) interval.OnRecord(RECORD_WATCH, now_ns += 10 * kMillisecond);
  EXPECT_EQ(interval.At(now_ns), PollInterval::kSteadyNs);
  for (int hit = 0; hit < 200; ++hit) interval.OnRecord(RECORD_WATCH, now_ns += kMillisecond);
  EXPECT_EQ(interval.At(now_ns), PollInterval::kCalmNs);
}

}  // namespace
}  // namespace stepscope
