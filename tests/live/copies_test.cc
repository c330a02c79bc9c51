#include <algorithm>

#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::Ge;
using testing::HasSubstr;

// Jobs that a watchpoint would slow. Only some CPUs are of that kind, so all but two of these tests
// tell stepscope that this one is.
class CopiesTest : public FindingsTest {
 protected:
  static constexpr int kSteps = 30;  // As in copies.py.

  CopiesTest() { options_.environment = {"STEPSCOPE_COPY_SLOWDOWN=40"}; }

  static Words Copies(const char* scenario) {
    return {kDebianPython, Workload("copies.py"), scenario};
  }
  // Any of its loop's three lines may be the place of the count.
  static testing::Matcher<std::string> WorkIsNotCounted() {
    const auto at = [first = LineOf("get", Workload("copies.py"))](int offset) {
      return HasSubstr("Items passed copies.py:" + std::to_string(first + offset) + " in");
    };
    return testing::AnyOf(at(0), at(1), at(2));
  }
  static int64_t Sampled(const v1::Report& report) {
    return std::ranges::count(report.steps(), v1::BOUNDARY_SAMPLED, &v1::Step::boundary);
  }
};

TEST_F(CopiesTest, WatchpointsAreGivenUpAndComeBack) {
  // At 1% they would stay away for longer than the job runs.
  const v1::Report report = Run({"--step", "step", "--max-overhead", "5%"}, Copies("phases"));
  ASSERT_EQ(report.steps_size(), 2 * kSteps);
  EXPECT_EQ(report.steps(0).boundary(), v1::BOUNDARY_EXACT);
  EXPECT_EQ(report.steps(kSteps - 1).boundary(), v1::BOUNDARY_SAMPLED);
  EXPECT_EQ(report.steps(2 * kSteps - 1).boundary(), v1::BOUNDARY_EXACT);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints were given up")));
}

TEST_F(CopiesTest, EvenAStepThatWasAskedForIsNotWorthMoreThanOnePercent) {
  const v1::Report report = Run({"--step", "mixed_step"}, Copies("sometimes"));
  EXPECT_EQ(report.steps_size(), 3 * kSteps);
  EXPECT_GT(Sampled(report), kSteps);
  EXPECT_THAT(report.notices(), testing::ElementsAre(HasSubstr("by more than 1%")));
}

TEST_F(CopiesTest, ARaisedLimitKeepsItExactAndTheCostIsTold) {
  const v1::Report report =
      Run({"--step", "mixed_step", "--max-overhead", "50%"}, Copies("sometimes"));
  EXPECT_EQ(report.steps_size(), 3 * kSteps);
  EXPECT_EQ(Sampled(report), 0);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints slowed the job")));
  // The job copies for 3 ms in each step.
  EXPECT_GT(report.summary().cost().target_overhead_ns(), 3 * kSteps * 1'000'000);
}

TEST_F(CopiesTest, ACostThatGrowsIsToldAgain) {
  const v1::Report report = Run({"--step", "mixed_step", "--max-overhead", "50%"}, Copies("late"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints slowed the job")).Times(Ge(2)));
}

TEST_F(CopiesTest, OnThisCpuMostStepsAreNotSlowed) {
  options_.environment = {};
  const auto third_quartile = [](const std::string& output) {
    std::vector<int64_t> cpu_ns = NumbersAfter("cpu", output);
    std::ranges::sort(cpu_ns);
    return cpu_ns.at(3 * kSteps / 4);
  };
  Process alone(Copies("fixed"));
  ASSERT_EQ(alone.Wait(), 0);
  EXPECT_EQ(Run({"--step", "fixed_step"}, Copies("fixed")).steps_size(), kSteps);
  // Where watchpoints slow copies, they do so over ten times.
  EXPECT_LT(third_quartile(output_), 3 * third_quartile(alone.out()));
}

TEST_F(CopiesTest, ShortLivedChildrenAreJudgedTogether) {
  const v1::Report report = Run({"--step", "step"}, Copies("forks"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints were given up")));
}

TEST_F(CopiesTest, ADiscoveredLoopNeedsNoWatchpoint) {
  const v1::Report report = Run({}, Copies("passes"));
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_EQ(steps.size(), 140) << errors_;
  for (size_t i = 80; i < 100; ++i) EXPECT_EQ(steps[i].boundary(), v1::BOUNDARY_EXACT) << i;
  EXPECT_THAT(report.notices(), testing::IsEmpty());
}

TEST_F(CopiesTest, AFastLoopIsNotTakenForSteps) {
  options_.environment = {};
  EXPECT_EQ(Run({}, Copies("fast_loop")).summary().main_series(), "window") << errors_;
}

TEST_F(CopiesTest, AStagesRateIsNotThatOfTheWorkersWhichDoNotCopy) {
  Process run(Words{Cli(), "diagnose", "-o", Recording(), "--"} + Copies("pipeline"), options_);
  ASSERT_EQ(run.Wait(), 0) << run.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_THAT(report.notices(), Contains(WorkIsNotCounted()));
  const v1::Finding verdict = report.findings().at(0);
  const auto stage = std::ranges::find(verdict.stages(), true, &v1::Stage::is_bottleneck);
  ASSERT_NE(stage, verdict.stages().end()) << run.err();
  const double true_rate = 180e9 / static_cast<double>(NumbersAfter("took", run.out()).at(0));
  EXPECT_NEAR(stage->items_per_second(), true_rate, true_rate / 4) << run.err();
}

TEST_F(CopiesTest, ACopyingChildDoesNotStopTheCountOfAStageThatItNeverRuns) {
  Process run(Words{Cli(), "diagnose", "-o", Recording(), "--"} + Copies("writer"), options_);
  ASSERT_EQ(run.Wait(), 0) << run.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_THAT(report.notices(), testing::Not(Contains(WorkIsNotCounted())));
  const v1::Finding verdict = report.findings().at(0);
  const auto stage = std::ranges::find(verdict.stages(), "work", &v1::Stage::name);
  ASSERT_NE(stage, verdict.stages().end()) << run.err();
  EXPECT_TRUE(stage->has_items_per_second()) << run.err();
}

}  // namespace
}  // namespace stepscope
