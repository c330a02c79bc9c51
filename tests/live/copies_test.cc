#include <algorithm>

#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::Ge;
using testing::HasSubstr;

// Jobs that a watchpoint would slow, on a CPU that is said to be of that kind.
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
  // Sampled steps can be merged or missed.
  static testing::Matcher<int> BothPhasesLessTwoSampledSteps() {
    return testing::AllOf(Ge(2 * kSteps - 2), testing::Le(2 * kSteps));
  }
  static int64_t Sampled(const v1::Report& report) {
    return std::ranges::count(report.steps(), v1::BOUNDARY_SAMPLED, &v1::Step::boundary);
  }
};

TEST_F(CopiesTest, WatchpointsAreGivenUpAndComeBack) {
  const v1::Report report = Run({"--step", "step", "--hz", "999"}, Copies("phases"));
  ASSERT_THAT(report.steps_size(), BothPhasesLessTwoSampledSteps());
  EXPECT_EQ(report.steps(0).boundary(), v1::BOUNDARY_EXACT);
  EXPECT_GE(Sampled(report), kSteps / 2);
  std::vector<v1::Boundary> later;
  for (const v1::Step& step : report.steps()) {
    if (step.start_unix_ns() > Said("copied").at(0)) later.push_back(step.boundary());
  }
  EXPECT_EQ(later, std::vector(kSteps, v1::BOUNDARY_EXACT));
  EXPECT_THAT(report.notices(), testing::ElementsAre(HasSubstr("Watchpoints were given up")));
}

TEST_F(CopiesTest, AStepThatWasAskedForStaysExactAtAModestCostWhichIsTold) {
  const v1::Report report = Run({"--step", "mixed_step", "--hz", "999"}, Copies("sometimes"));
  EXPECT_EQ(report.steps_size(), 3 * kSteps);
  EXPECT_EQ(Sampled(report), 0);
  EXPECT_THAT(report.notices(), testing::ElementsAre(HasSubstr("Watchpoints slowed the job")));
}

TEST_F(CopiesTest, AnEarlierPauseDoesNotHideThatCost) {
  const v1::Report report = Run({"--step", "mixed_step", "--hz", "999"}, Copies("burst_first"));
  EXPECT_THAT(report.notices(), testing::ElementsAre(HasSubstr("Watchpoints were given up"),
                                                     HasSubstr("Watchpoints slowed the job")));
}

TEST_F(CopiesTest, ACostThatGrowsIsToldAgain) {
  const v1::Report report = Run({"--step", "mixed_step", "--hz", "999"}, Copies("late"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints slowed the job")).Times(Ge(2)));
}

TEST_F(CopiesTest, ADiscoveredStepIsNotWorthThatCost) {
  const v1::Report report = Run({"--hz", "999"}, Copies("sometimes"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints were given up")));
  EXPECT_THAT(report.notices(), testing::Not(Contains(HasSubstr("Watchpoints slowed the job"))));
}

TEST_F(CopiesTest, TheSlowdownIsMeasuredUnlessGiven) {
  options_.environment = {"STEPSCOPE_COPY_SLOWDOWN=1"};
  v1::Report report = Run({"--step", "step"}, Copies("phases"));
  EXPECT_EQ(report.steps_size(), 2 * kSteps);
  EXPECT_EQ(Sampled(report), 0);
  options_.environment = {"STEPSCOPE_COPY_SLOWDOWN="};
  report = Run({"--step", "step", "--hz", "999"}, Copies("phases"));
  EXPECT_THAT(report.steps_size(), BothPhasesLessTwoSampledSteps());
  EXPECT_TRUE(Sampled(report) == 0 || !report.notices().empty());
}

TEST_F(CopiesTest, ShortLivedChildrenAreJudgedTogether) {
  const v1::Report report = Run({"--step", "step", "--hz", "999"}, Copies("forks"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints were given up")));
}

TEST_F(CopiesTest, ADiscoveredLoopIsCutThroughAPause) {
  const v1::Report report = Run({"--hz", "999"}, Copies("passes"));
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_NEAR(steps.size(), 140, 8) << errors_;
  EXPECT_EQ(steps.end()[-45].boundary(), v1::BOUNDARY_SAMPLED);
  EXPECT_EQ(steps.end()[-3].boundary(), v1::BOUNDARY_EXACT);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("Watchpoints were given up")));
}

TEST_F(CopiesTest, AFastLoopIsNotTakenForSteps) {
  const v1::Report report = Run({}, Copies("fast_loop"));
  EXPECT_THAT(report.notices(), Contains(testing::AllOf(HasSubstr("is too fast"),
                                                        HasSubstr("copies this much memory"))));
}

TEST_F(CopiesTest, AStageIsNotCountedWithoutItsCopyingWorker) {
  Process run(Words{Cli(), "diagnose", "-o", Recording(), "--"} + Copies("pipeline"), options_);
  ASSERT_EQ(run.Wait(), 0) << run.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_THAT(report.notices(), Contains(WorkIsNotCounted()));
  const v1::Finding verdict = report.findings().at(0);
  const auto stage = std::ranges::find(verdict.stages(), true, &v1::Stage::is_bottleneck);
  ASSERT_NE(stage, verdict.stages().end()) << run.err();
  EXPECT_FALSE(stage->has_items_per_second()) << run.err();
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
