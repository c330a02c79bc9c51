#include "collector/probes/overhead_meter.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

constexpr int64_t kSampleNs = 10 * kMillisecond;
constexpr int kSlowdown = 13;

struct Outcome {
  int64_t lost_ns = 0;
  int64_t armed_ns = 0;
};

// A job in which one sample in `every` would be in a copy, were it not watched.
Outcome RunJob(OverheadMeter& meter, int64_t from_ns, int64_t until_ns, int every) {
  Outcome outcome;
  int work = 0;
  for (int64_t now_ns = from_ns; now_ns < until_ns; now_ns += kSampleNs) {
    const bool is_armed = meter.Allows(now_ns);
    const int copying = every == 0 ? 0 : is_armed ? kSlowdown : 1;
    outcome.armed_ns += is_armed ? kSampleNs : 0;
    work = (work + 1) % (std::max(every, 1) - 1 + std::max(copying, 1));
    if (work >= copying) continue;
    const int64_t lost_ns = kSampleNs - kSampleNs / kSlowdown;
    if (is_armed) outcome.lost_ns += lost_ns;
    is_armed ? meter.OnLost(now_ns, lost_ns) : meter.OnSpared(now_ns, kSampleNs * (kSlowdown - 1));
  }
  return outcome;
}

TEST(OverheadMeterTest, NoJobLosesMoreThanTheShareAndABurst) {
  constexpr int64_t kRunNs = 100 * kSecond;
  for (const double share : {0.01, 0.05}) {
    for (const int every : {1, 5, 50, 500, 5000}) {
      OverheadMeter meter(share);
      EXPECT_LE(RunJob(meter, kSecond, kSecond + kRunNs, every).lost_ns,
                share * kRunNs + meter.burst_ns() + kSampleNs)
          << share << " " << every;
    }
  }
}

TEST(OverheadMeterTest, AJobThatAlwaysCopiesPaysOnlyOnce) {
  OverheadMeter meter(0.01);
  EXPECT_LE(RunJob(meter, kSecond, 100 * kSecond, 1).armed_ns, 7 * kSampleNs);
}

TEST(OverheadMeterTest, RegistersComeBackSoonAfterALongImport) {
  OverheadMeter meter(0.01);
  RunJob(meter, kSecond, 6 * kSecond, 5);
  EXPECT_FALSE(meter.Allows(6 * kSecond));
  EXPECT_GE(RunJob(meter, 6 * kSecond, 7 * kSecond, 0).armed_ns, 700 * kMillisecond);
}

TEST(OverheadMeterTest, ARaisedLimitKeepsThemOnAJobWithinIt) {
  OverheadMeter generous(0.1);
  EXPECT_EQ(RunJob(generous, kSecond, 21 * kSecond, 200).armed_ns, 20 * kSecond);
}

TEST(OverheadMeterTest, AnOptionalRegisterIsNotArmedWhereItWouldCost) {
  OverheadMeter meter(0.01);
  EXPECT_TRUE(meter.IsCheap(kSecond));
  meter.OnSpared(kSecond, 120 * kMillisecond);
  EXPECT_TRUE(meter.Allows(kSecond));
  EXPECT_FALSE(meter.IsCheap(kSecond + 100 * kMillisecond));
}

}  // namespace
}  // namespace stepscope
