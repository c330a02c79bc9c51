#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using F = v1::Finding;

class DiscoveryTest : public FindingsTest {
 protected:
  static Words Loops(const char* scenario) {
    return {kDebianPython, Workload("loops.py"), scenario};
  }
  static v1::Series MainSeriesOf(const v1::Report& report) {
    const auto& all = report.run().series();
    const auto found = std::ranges::find(all, report.summary().main_series(), &v1::Series::name);
    return found == all.end() ? v1::Series() : *found;
  }

  // Holds the steps against the JSON lines that the program printed.
  void ExpectIterationsAndCause(const v1::Report& report, uint32_t period,
                                const std::string& cause) {
    const std::vector<v1::Step> steps = MainSteps(report);
    const std::vector<TrueStep> truth = TrueStepsIn(output_);
    ASSERT_EQ(truth.size(), 200U);
    ASSERT_EQ(steps.size(), truth.size()) << errors_;
    std::vector<int64_t> errors;
    for (size_t i = 0; i < steps.size(); ++i) {
      const int64_t middle_ns = truth[i].start_ns + truth[i].wall_ns / 2;
      EXPECT_GE(middle_ns, steps[i].start_unix_ns() - steps[i].boundary_error_ns()) << i;
      EXPECT_LE(middle_ns,
                steps[i].start_unix_ns() + steps[i].wall_ns() + steps[i].boundary_error_ns())
          << i;
      errors.push_back(std::abs(steps[i].start_unix_ns() - truth[i].start_ns));
    }
    std::ranges::sort(errors);
    // The job prints a line between its reading of the clock and the loop's head.
    EXPECT_LT(errors[errors.size() / 2], 300 * kMicrosecond);
    EXPECT_GE(std::ranges::count(steps, v1::BOUNDARY_EXACT, &v1::Step::boundary), 180) << errors_;
    const auto first_two = std::ranges::subrange(
        report.findings().begin(), report.findings().begin() + std::min(report.findings_size(), 2));
    EXPECT_TRUE(std::ranges::any_of(first_two, [&](const F& finding) {
      return finding.period() == period && finding.text().find(cause) != std::string::npos;
    })) << Texts(report);
  }
};

TEST_F(DiscoveryTest, FindsANativeLoopAndItsFlagPinsIt) {
  const v1::Report report = Run({}, {Workload("native_steps"), "200"});
  ExpectIterationsAndCause(report, 10, "save_checkpoint");
  EXPECT_THAT(errors_,
              ContainsRegex(
                  "Steps: the loop at native_steps.cc:[0-9]+ in main, [0-9]+ iterations, median"));
  const v1::Series series = MainSeriesOf(report);
  EXPECT_THAT(series.runners_up(), Contains(HasSubstr("--step train_step")));
  ASSERT_TRUE(series.flag().starts_with("--loop "));
  const v1::Report pinned =
      Run({"--loop", series.flag().substr(7)}, {Workload("native_steps"), "20"});
  EXPECT_EQ(pinned.steps_size(), 20);
}

TEST_F(DiscoveryTest, FindsAnInlineLoopOfPytorchAndItsLoader) {
  if (TorchPython().empty()) GTEST_SKIP() << "needs a Python with torch; run ./dev pythons";
  const v1::Report report = Run({}, {TorchPython(), Workload("torch_train.py"), "200"});
  ExpectIterationsAndCause(report, 20,
                           "which is sleeping in Images.fetch_cold_shard (torch_train.py:30)");
  EXPECT_EQ(MainSeriesOf(report).flag(), "--loop torch_train.py:42");
}

TEST_F(DiscoveryTest, FindsAnInlineNativeLoopThatNeverWaits) {
  const v1::Report report = Run({}, {Workload("loops"), "busy"});
  EXPECT_NEAR(MainSteps(report).size(), 136, 10);
  const F finding = Found(report, F::KIND_SLOW_STEPS);
  EXPECT_EQ(finding.period(), 7U);
  EXPECT_THAT(finding.text(), HasSubstr("using the CPU in Compact"));
}

TEST_F(DiscoveryTest, AHighRateAndDeepStacksLoseNoEarlyPassOfASlowLoop) {
  std::ofstream(Path("turns")) << std::string(6, '\n');
  const v1::Report report = Run({"--hz", "999"}, {"sh", "-c", R"(exec "$0" turns 600 <"$1")",
                                                  Workload("load"), Path("turns")});
  EXPECT_THAT(report.summary().main_series(), testing::StartsWith("load.cc:")) << errors_;
  EXPECT_GE(MainSteps(report).size(), 6) << errors_;
}

TEST_F(DiscoveryTest, TrainingAndValidationAreSeriesOfTheirOwnAfterAStartUp) {
  const v1::Report report = Run({}, Loops("phases"));
  EXPECT_EQ(report.summary().main_series(), "loops.py:24");
  EXPECT_EQ(StepsNamed(report, "loops.py:24").size(), 150) << errors_;
  EXPECT_EQ(StepsNamed(report, "loops.py:28").size(), 120) << errors_;
  EXPECT_EQ(CountOf(report, F::KIND_SLOW_STEPS), 0U) << Texts(report);
}

TEST_F(DiscoveryTest, ACoroutinesLoopGoesBeforeTheEventLoop) {
  const v1::Report report = Run({}, Loops("coroutine"));
  EXPECT_EQ(MainSeriesOf(report).function(), "consume") << errors_;
  EXPECT_EQ(MainSteps(report).size(), 150) << errors_;
}

TEST_F(DiscoveryTest, APassThatContinuesIsCounted) {
  const v1::Report report = Run({}, Loops("skipping"));
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_EQ(steps.size(), 150) << errors_;
  for (size_t i = 0; i < steps.size(); ++i) EXPECT_EQ(steps[i].job_index(), i + 1);
}

TEST_F(DiscoveryTest, KeepsWindowsAndSaysWhy) {
  EXPECT_EQ(Run({}, Loops("fast")).summary().main_series(), "window");
  EXPECT_THAT(
      errors_,
      ContainsRegex("Steps: windows of 1.00 s, since the loop at loops.py:[0-9]+ is too fast"));
  // Nor does a wrapper script make a build of it.
  const Words wrapper = {"sh", "-c", R"(uname; uname; exec "$@")", "sh"};
  EXPECT_EQ(Run({}, wrapper + Loops("straight")).summary().main_series(), "window");
  EXPECT_THAT(errors_, HasSubstr("Steps: windows of 1.00 s, since no loop"));
}

TEST_F(DiscoveryTest, EachProcessOfAPipelineIsAStepWithItsExitStatus) {
  const v1::Report report =
      Run({}, {"sh", "-c", "sleep 0.6 | cat; sh -c 'sleep 0.1; exit 3'; sleep 0.2; true"});
  std::vector<std::string> steps;
  for (const v1::Step& step : StepsNamed(report, "process"))
    steps.push_back(absl::StrCat(step.command(), " = ", step.exit_status()));
  EXPECT_THAT(steps, testing::UnorderedElementsAre("sleep 0.6 = 0", "cat = 0",
                                                   "sh -c sleep 0.1; exit 3 = 3", "sleep 0.1 = 0",
                                                   "sleep 0.2 = 0"));
  EXPECT_THAT(Found(report, F::KIND_FAILURES).text(),
              AllOf(HasSubstr("1 of 5 processes"), HasSubstr("exit status 3")));
  EXPECT_THAT(Found(report, F::KIND_LONGEST_PROCESSES).text(), HasSubstr(": `sleep 0.6`"));
}

class PythonDiscoveryTest : public DiscoveryTest, public testing::WithParamInterface<Python> {};
// The three ways in which bytecode loops.
ON_PYTHONS(PythonDiscoveryTest, OneOfEach(Pythons([](const Python& python) {
             return HasGil(python) &&
                    (python.minor == 9 || python.minor == 11 || python.minor == 14);
           })));

TEST_P(PythonDiscoveryTest, FindsTheLoopAndItsCheckpoints) {
  const v1::Report report = Run({}, {GetParam().path, Workload("python_steps.py"), "200"});
  ExpectIterationsAndCause(report, 10, "save_checkpoint");
  EXPECT_EQ(MainSeriesOf(report).flag(), "--loop python_steps.py:46");
}

}  // namespace
}  // namespace stepscope
