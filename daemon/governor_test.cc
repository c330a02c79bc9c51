#include "daemon/governor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/one_off_work.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::IsEmpty;
using testing::Le;
using testing::StartsWith;

// A job whose stacks cost the profiler `stack_ns` each, and whose series 1 is hit often.
struct Job {
  explicit Job(CpuBudget budget, uint32_t rate = 99) : hz(rate), governor(budget, rate, rate, {}) {}

  std::vector<std::string> Run(int seconds) {
    std::vector<std::string> changes;
    for (; seconds > 0; --seconds) {
      usage.time_ns += kSecond;
      const int64_t waits = helpers * std::min<int64_t>(governor.wait_hz(), 20);
      usage.counts.wait_stacks += waits;
      usage.profiler_cpu_ns += (cores * hz + waits) * stack_ns + hits * 1000 + one_off_ns;
      usage.one_off_cpu_ns += one_off_ns;
      usage.counts.probe_cost_ns += probe_cost_ns;
      usage.counts.stacks += cores * hz + waits;
      usage.counts.target_cpu_ns += cores * kSecond;
      usage.counts.hits += hits + (landmark_hits > 0 ? landmark_hits : 10);
      usage.counts.hits_of_series[0] += landmark_hits > 0 ? 0 : 10;
      usage.profiler_cpu_ns += landmark_hits * 10'000;
      usage.counts.hits_of_series[1] += hits;
      const std::optional<Governor::Change> change = governor.Judge(usage);
      if (!change) continue;
      if (change->wait_hz != 0) {
        changes.push_back(absl::StrCat("waits ", change->wait_hz, " Hz"));
        continue;
      }
      changes.push_back(change->hz != 0 ? absl::StrCat(hz = change->hz, " Hz")
                                        : absl::StrCat("series ", change->sampled_series));
      if (change->hz == 0) hits = 0;
    }
    return changes;
  }

  uint32_t hz;
  int64_t cores = 1;
  int64_t helpers = 0;  // Each waits 20 times a second.
  int64_t stack_ns = 20'000;
  int64_t hits = 0;
  int64_t landmark_hits = 0;
  // These two are for each second.
  int64_t one_off_ns = 0;
  int64_t probe_cost_ns = 0;
  Usage usage;
  Governor governor;
};

constexpr CpuBudget kDefault{.share = 0.01, .cap = 0.5};

TEST(Governor, ABusyLandmarkDoesNotCostTheJobItsSamples) {
  Job job(kDefault);
  job.landmark_hits = 600;
  EXPECT_THAT(job.Run(60), IsEmpty());
}

TEST(Governor, TheBudgetGrowsWithBusyCoresAndForgivesAPassingCost) {
  Job job(kDefault);
  job.cores = 64;
  job.usage.profiler_cpu_ns = 5 * kSecond;
  EXPECT_THAT(job.Run(60), IsEmpty());
}

TEST(Governor, LowersTheRateUntilItFitsAndRaisesItAgain) {
  Job job(kDefault);
  job.stack_ns = 300'000;
  EXPECT_THAT(job.Run(60), ElementsAre("28 Hz")) << "32 Hz would take all of the budget";
  job.stack_ns = 20'000;
  EXPECT_THAT(job.Run(60), ElementsAre("99 Hz"));
  job.stack_ns = kSecond;
  EXPECT_THAT(job.Run(60), ElementsAre("5 Hz"));
}

TEST(Governor, ThinsTheWaitsOfManyHelpersAndKeepsTheRateOfCpuSamples) {
  Job job(kDefault);
  job.helpers = 16;
  EXPECT_THAT(job.Run(60), Each(StartsWith("waits ")));
  EXPECT_EQ(job.hz, 99);
  // At 31 us a stack, the budget has room for 322 a second.
  EXPECT_LE(99 + 16 * job.governor.wait_hz(), 322);
  EXPECT_GE(job.governor.wait_hz(), 10);
}

TEST(Governor, LowersCpuSamplesOnceWaitsAreAtTheirLowestAndRaisesThemFirst) {
  Job job(kDefault);
  job.helpers = 16;
  job.stack_ns = 70'000;
  EXPECT_EQ(job.Run(60).at(0), "waits 5 Hz");
  EXPECT_THAT(job.hz, AllOf(Ge(30), Le(43))) << "123 stacks a second fit, and 80 are of waits";
  job.helpers = 0;  // CPU samples alone then take 80% of the budget.
  const std::vector<std::string> raises = job.Run(3600);
  EXPECT_EQ(raises.at(0), "99 Hz");
  EXPECT_EQ(raises.back(), "waits 99 Hz");
}

TEST(Governor, SamplesOnlyTheStepThatIsCalledTooOften) {
  Job job(kDefault);
  job.hits = 5000;
  EXPECT_THAT(job.Run(60), ElementsAre("series 1"));
}

TEST(Governor, HonoursACommandLineUpToTheCap) {
  Job job({.share = 0.01, .cap = 0.5, .rate_is_explicit = true, .steps_are_explicit = true}, 4999);
  job.hits = 20'000;
  EXPECT_THAT(job.Run(60), IsEmpty());
  job.hits = 100'000;
  EXPECT_THAT(job.Run(1), ElementsAre("series 1"));
  job.stack_ns = 150'000;
  EXPECT_THAT(job.Run(60), ElementsAre("2794 Hz"));
}

TEST(Governor, AnExplicitStepDoesNotCostTheRate) {
  Job job({.share = 0.01, .cap = 0.5, .steps_are_explicit = true});
  job.hits = 20'000;
  EXPECT_THAT(job.Run(60), IsEmpty());
}

TEST(Governor, ACostJustOverTheBudgetTakesLittleOfTheRate) {
  Job job(kDefault);
  job.stack_ns = 100'000;
  EXPECT_THAT(job.Run(600), ElementsAre("80 Hz"));
}

TEST(Governor, NeitherALongStartUpNorTheCostOfDebugRegistersLowersTheRate) {
  Job job(kDefault);
  job.one_off_ns = 900 * kMillisecond;
  job.probe_cost_ns = 100 * kMillisecond;
  EXPECT_THAT(job.Run(60), IsEmpty());
  EXPECT_GT(EstimateTargetOverhead(job.usage.counts), 6 * kSecond);
}

TEST(Governor, TheDearStacksOfAStartUpAreHeldOnlyToTheCap) {
  Job job(kDefault);
  job.one_off_ns = 30 * kMillisecond;
  job.stack_ns = 170'000;
  EXPECT_THAT(job.Run(60), IsEmpty());
  job.one_off_ns = 5 * kMillisecond;
  EXPECT_THAT(job.Run(3), ElementsAre("48 Hz"));
  job.one_off_ns = kSecond;
  job.stack_ns = 20 * kMillisecond;
  EXPECT_THAT(job.Run(3), ElementsAre("22 Hz"));
}

TEST(Governor, KeepsProbesThatFitTheBudgetByThemselves) {
  Job job(kDefault);
  job.hits = 200;
  job.stack_ns = 5 * kMillisecond;
  EXPECT_THAT(job.Run(60), ElementsAre("5 Hz"));
}

TEST(OneOffWork, CountsNestedScopesOnceAndRecurringWorkNever) {
  const auto burn = [] {
    const int64_t start_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
    while (ReadClock(CLOCK_THREAD_CPUTIME_ID) < start_ns + kMillisecond) {
    }
  };
  const int64_t before_ns = OneOffWork::ThreadTotalNs();
  const int64_t start_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  {
    const OneOffWork outer;
    const OneOffWork inner;
    burn();
  }
  const int64_t used_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID) - start_ns;
  {
    const OneOffWork recurring(/*counts=*/false);
    burn();
  }
  EXPECT_GE(OneOffWork::ThreadTotalNs() - before_ns, kMillisecond);
  EXPECT_LE(OneOffWork::ThreadTotalNs() - before_ns, used_ns);
}

}  // namespace
}  // namespace stepscope
