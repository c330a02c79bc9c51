#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>

#include "tests/live/python_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr int kCalls = 30;  // As in python_shapes.py.

int64_t CountOf(const v1::Report& report, v1::Boundary boundary) {
  return std::ranges::count(report.steps(), boundary, &v1::Step::boundary);
}

class PythonBuildTest : public EachPythonTest {};
ON_PYTHONS(PythonBuildTest, IsFullRun() ? Pythons(HasGil) : OneOfEach(Pythons(HasGil)));

TEST_P(PythonBuildTest, PythonStepsAgreesWithItsOwnRecord) {
  ExpectAgreementWithOwnRecord({GetParam().path, Workload("python_steps.py")});
  std::vector<std::string> stacks;
  EXPECT_GT(Folded("cpu", ";deflate", &stacks), 0);
  EXPECT_THAT(stacks, testing::Each(HasSubstr("<module>;main;train_step;backward;")));
}

TEST_P(PythonBuildTest, AtTheDefaultLimitEachCallIsStillAStep) {
  const v1::Report report =
      Run({"--step", "train_step"}, {GetParam().path, Workload("python_steps.py")});
  const std::vector<TrueStep> truth = TrueStepsIn(output_);
  ASSERT_EQ(report.steps_size(), truth.size());
  for (int i = 0; i < report.steps_size(); ++i) {
    const v1::Step& step = report.steps(i);
    // The job may exit before a sample shows that its last call has returned.
    if (i + 1 == report.steps_size() && step.status() == v1::STATUS_UNFINISHED) break;
    // The job reads its clock outside the call.
    const int64_t error_ns = step.boundary_error_ns() + 100'000;
    EXPECT_GE(step.start_unix_ns(), truth[i].start_ns - error_ns) << i;
    EXPECT_LE(step.start_unix_ns() + step.wall_ns(),
              truth[i].start_ns + truth[i].wall_ns + error_ns)
        << i;
  }
}

class PythonStepsTest : public EachPythonTest {};
ON_PYTHONS(PythonStepsTest, DebianAndExtremes(Pythons(HasGil)));

TEST_P(PythonStepsTest, FunctionsOfEveryShape) {
  Words names = {"tiny", "guarded", "catches", "recurse"};
  if (IsFullRun() || GetParam().path == kDebianPython) {
    names = names + Words{"branches", "looks_at_itself", "Trainer.step", "étape"};
  }
  for (const std::string& name : names) {
    ExpectStepsMatchCalls(RunScenario({"--step", name, "--hz", "999"}, {"calls", name}), name);
  }
}

TEST_P(PythonStepsTest, TwoFunctionsNest) {
  const v1::Report report = RunScenario({"--step", "outer", "--step", "plain"}, {"calls", "outer"});
  ExpectStepsMatchCalls(report, "plain");
  const std::vector<v1::Step> outer = StepsNamed(report, "outer");
  ASSERT_EQ(outer.size(), kCalls);
  for (const v1::Step& step : outer) {
    EXPECT_EQ(step.status(), step.index() % 5 == 4 ? v1::STATUS_FAILED : v1::STATUS_OK);
  }
  EXPECT_EQ(StepsNamed(report, "plain").at(7).parent().index(), 7);
}

TEST_P(PythonStepsTest, EachKindOfLoopHasOneExactStepAnIteration) {
  const auto expect = [&](const std::vector<std::pair<std::string, int>>& arrivals,
                          Words options = {}) {
    for (const auto& [mark, count] : arrivals) options = options + Words{"--loop", PlaceOf(mark)};
    const v1::Report report = RunScenario(options, {"loops"});
    for (const auto& [mark, count] : arrivals) {
      const std::vector<v1::Step> steps = StepsNamed(report, PlaceOf(mark));
      ASSERT_EQ(steps.size(), count) << mark;
      // Only a sample shows where the last pass has ended.
      for (int i = 0; i + 1 < count; ++i)
        EXPECT_EQ(steps[i].boundary(), v1::BOUNDARY_EXACT) << mark << " " << i;
    }
  };
  expect({{"for", kCalls}, {"while", kCalls}, {"forever", kCalls}});
  expect({{"comprehension", kCalls * 2 / 3}, {"call", kCalls}, {"with", kCalls}});
  if (!IsFullRun()) return;
  // At this rate a sample often falls between a hit and the instruction that has set it off.
  expect({{"for", kCalls}, {"while", kCalls}, {"forever", kCalls}}, {"--hz", "9999"});
}

TEST_P(PythonStepsTest, ALineIsNotConfusedWithItsNeighboursOrCopies) {
  const auto loop = [](const char* mark) { return Words{"--loop", PlaceOf(mark)}; };
  v1::Report report = RunScenario(
      loop("above_comprehension") + loop("after_continue") + loop("above_loop") + loop("await"),
      {"odd_loops"});
  EXPECT_EQ(StepsNamed(report, PlaceOf("above_comprehension")).size(), kCalls);
  EXPECT_EQ(StepsNamed(report, PlaceOf("after_continue")).size(), kCalls / 2);
  EXPECT_EQ(StepsNamed(report, PlaceOf("above_loop")).size(), kCalls);
  ASSERT_EQ(StepsNamed(report, PlaceOf("await")).size(), 8);
  EXPECT_GT(StepsNamed(report, PlaceOf("await")).at(4).wall_ns(), 300'000'000);
  report = RunScenario(loop("copied"), {"odd_loops"});
  ASSERT_EQ(report.steps_size(), 2 * kCalls);
  // A loop makes two calls. The second pass ends at a sample, if one shows that this loop is over.
  for (int i = 0; i < 2 * kCalls; i += 2)
    EXPECT_EQ(report.steps(i).boundary(), v1::BOUNDARY_EXACT) << i;
}

TEST_P(PythonStepsTest, AFunctionImportedAfterTheAttachAndThenReloaded) {
  std::ofstream(Path("late_module.py"))
      << "import time\nclass Late:\n  def work(self, s):\n    time.sleep(s)\n";
  Process target({GetParam().path, "-B", Shapes(), "late", Path("")});
  ASSERT_TRUE(target.Says("ready"));
  Process attach({Cli(), "attach", target.id(), "--step", "Late.work", "-o", Recording()});
  ASSERT_TRUE(attach.Says("no Python function of that name has been imported"));
  ASSERT_EQ(target.Wait(), 0) << target.err();
  ASSERT_EQ(attach.Wait(), 0) << attach.err();
  v1::Report report = ReportOf(Recording());
  // Each version's first call is untimed. The second version is found by it.
  ASSERT_EQ(report.steps_size(), 2 * (kCalls + 1));
  EXPECT_EQ(report.steps(0).boundary(), v1::BOUNDARY_EXACT);
  report.mutable_steps()->DeleteSubrange(kCalls + 1, 1);
  report.mutable_steps()->DeleteSubrange(0, 1);
  output_ = target.out();
  ExpectStepsMatchCalls(report, "Late.work");
}

TEST_P(PythonStepsTest, WaitsForTheGilNameItsHolder) {
  const v1::Report report = RunScenario({"--step", "contended", "--hz", "499"}, {"gil"});
  ASSERT_EQ(report.steps_size(), 5);
  for (const v1::Step& step : report.steps()) {
    // It gives the GIL away 20 times, each for a switch interval of 5 ms.
    EXPECT_GT(step.gil_wait_ns(), step.blocked_ns() / 2);
    ASSERT_EQ(step.gil_holders_size(), 1);
    EXPECT_EQ(step.gil_holders(0).tid(), Said("hog").at(0));
    EXPECT_GT(step.gil_holders(0).wait_ns(), step.gil_wait_ns() * 3 / 4);
  }
  EXPECT_GT(Folded("wall", "[waiting for the GIL]"), 0);
  EXPECT_THAT(errors_, HasSubstr("Waiting for the GIL took"));
}

TEST_P(PythonStepsTest, GarbageCollectionIsCountedInItsStep) {
  const v1::Report report = RunScenario({"--step", "maybe_collect", "--hz", "999"}, {"garbage"});
  ASSERT_EQ(report.steps_size(), 8);
  for (const v1::Step& step : report.steps()) {
    EXPECT_EQ(step.gc_ns() > 0, step.index() % 2 == 1) << step.index();
    EXPECT_EQ(step.gil_wait_ns(), 0);
  }
  const std::vector<int64_t> collected = Said("collected");
  const auto truth = static_cast<double>(std::reduce(collected.begin(), collected.end()));
  EXPECT_NEAR(report.summary().series(0).gc_ns(), truth, truth / 4);
}

class DebianPythonTest : public PythonLiveTest {
 protected:
  v1::Report RunScenario(const Words& options, const Words& scenario, int expected_exit = 0) {
    return Run(options, Words{kDebianPython, Shapes()} + scenario, expected_exit);
  }
};

TEST_F(DebianPythonTest, OldAndNewThreadsHaveExactSteps) {
  ExpectStepsMatchCalls(RunScenario({"--step", "plain"}, {"threads"}), "plain");
}

TEST_F(DebianPythonTest, ForkedAndSpawnedWorkersAreOnTheTimeline) {
  for (const char* method : {"fork", "spawn"}) {
    const v1::Report report =
        RunScenario({"--step", "plain", "--window", "1m", "--hz", "499"}, {"workers", method});
    ExpectStepsMatchCalls(report, "plain");
    std::set<int32_t> burners;
    const v1::Step window = StepsNamed(report, "window").at(0);
    for (const v1::OtherThread& other : window.other_threads()) {
      if (std::ranges::count(other.functions(), "burn", &v1::FunctionTime::name) > 0) {
        burners.insert(other.pid());
      }
    }
    EXPECT_EQ(burners.size(), 2) << method;
  }
}

TEST_F(DebianPythonTest, AnExecFromAnyThreadIsFollowed) {
  ExpectStepsMatchCalls(RunScenario({"--step", "plain"}, {"thread_execs"}), "plain");
  options_.environment = {"STEPSCOPE_WITHOUT=bpf"};
  RunScenario({"--hz", "999"}, {"thread_execs"});
  EXPECT_GT(Folded("wall", "calls;settle"), 0);
}

TEST_F(DebianPythonTest, ANameMayHaveItsFileOrItsModule) {
  for (const char* name :
       {"python_shapes.py:plain", "workloads/python_shapes.py:plain", "python_shapes.plain"}) {
    EXPECT_EQ(CountOf(RunScenario({"--step", name}, {"calls", "plain"}), v1::BOUNDARY_EXACT),
              kCalls);
  }
  EXPECT_EQ(RunScenario({"--loop", "plain"}, {"calls", "plain"}).steps_size(), kCalls);
}

TEST_F(DebianPythonTest, BeyondTheRegistersBoundariesAreSampledAndSaidToBe) {
  const v1::Report report = RunScenario(
      {"--step", "outer", "--step", "plain", "--step", "calls", "--hz", "999"}, {"calls", "outer"});
  ExpectStepsMatchCalls(report, "plain");
  const std::vector<v1::Step> calls = StepsNamed(report, "calls");
  ASSERT_EQ(calls.size(), 1);
  EXPECT_EQ(calls[0].boundary(), v1::BOUNDARY_SAMPLED);
  EXPECT_GE(calls[0].wall_ns() + calls[0].boundary_error_ns(), 300'000'000);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("--step calls has sampled boundaries")));
}

TEST_F(DebianPythonTest, ASampledStepIsSeenInTheFrameThatAnExactOneHasLeft) {
  const v1::Report report = RunScenario(
      {"--step", "plain", "--step", "tiny", "--step", "long_one", "--hz", "999"}, {"in_a_row"});
  EXPECT_EQ(StepsNamed(report, "long_one").size(), kCalls);
}

TEST_F(DebianPythonTest, ANameIsStillSoughtWhileOnlyALibraryHasIt) {
  std::ofstream(Path("late.py")) << "def run(): pass\n";
  std::ofstream(Path("job.py")) << "import subprocess, time\ntime.sleep(1)\nimport late\n"
                                   "time.sleep(1)\nfor _ in range(30): late.run()\n";
  EXPECT_EQ(Run({"--step", "run"}, {kDebianPython, Path("job.py")}).steps_size(), 30);
}

TEST_F(DebianPythonTest, WithoutWatchpointsStepsLieWithinTheirStatedError) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints"};
  const v1::Report report = Run({"--step", "train_step", "--hz", "999"},
                                {kDebianPython, Workload("python_steps.py"), "20"});
  ASSERT_EQ(report.steps_size(), 20);
  EXPECT_EQ(CountOf(report, v1::BOUNDARY_EXACT), 0);
  const std::vector<TrueStep> truth = TrueStepsIn(output_);
  for (int i = 0; i < report.steps_size(); ++i) {
    const v1::Step& step = report.steps(i);
    EXPECT_NEAR(step.wall_ns(), truth.at(i).wall_ns, step.boundary_error_ns() + 100e3);
  }
  EXPECT_THAT(report.notices(), Contains(HasSubstr("hardware watchpoints cannot be set")));
  EXPECT_NEAR(RunScenario({"--loop", PlaceOf("slow"), "--hz", "999"}, {"slow_loop"}).steps_size(),
              kCalls, 1);
}

TEST_F(DebianPythonTest, ALoopCountsTheCallsThatNoSampleFallsInOnlyIfEachPassMakesOne) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints"};
  const auto calls_from_the_long_one = [&](const std::string& scenario) {
    const Words job = {kDebianPython, Workload("short_calls.py"), scenario};
    const std::vector<v1::Step> calls = StepsNamed(Run({"--step", "work"}, job), "work");
    return calls.end() - std::ranges::max_element(calls, {}, &v1::Step::wall_ns);
  };
  for (const char* scenario : {"by_name", "by_attribute"})
    EXPECT_EQ(calls_from_the_long_one(scenario), 40) << scenario;
  for (const char* scenario : {"by_variable", "by_changed_attribute", "through_a_cache"})
    EXPECT_EQ(calls_from_the_long_one(scenario), 1) << scenario;
}

TEST_F(DebianPythonTest, TwoAttachmentsShareTheRegisters) {
  Process target({kDebianPython, Shapes(), "spin_until_told"});
  ASSERT_TRUE(target.Says("ready"));
  Process first({Cli(), "attach", target.id(), "--step", "plain", "-o", Path("first")});
  ASSERT_TRUE(Eventually([&] {
    Process report({Cli(), "report", Path("first"), "--json"});
    return report.Wait() == 0 && report.out().find("BOUNDARY_EXACT") != std::string::npos;
  }));
  Process second({Cli(), "attach", target.id(), "--step", "burn", "--loop", "plain", "--duration",
                  "500ms", "-o", Recording()});
  ASSERT_EQ(second.Wait(), 0) << second.err();
  EXPECT_EQ(target.Wait(), 0);
  // The first holds three.
  const v1::Report report = ReportOf(Recording());
  EXPECT_THAT(report.notices(), Contains(HasSubstr("--step burn has sampled boundaries")));
  EXPECT_EQ(StepsNamed(report, "plain").at(5).boundary(), v1::BOUNDARY_EXACT);
}

TEST_F(DebianPythonTest, ANameThatMeansNothingIsExplained) {
  const auto error_of = [&](const char* flag, const std::string& name) {
    return RunScenario({flag, name}, {"calls", "tiny"}, 1).end().error();
  };
  EXPECT_THAT(error_of("--step", "Trainer.stpe"), HasSubstr("did you mean Trainer.step"));
  EXPECT_THAT(error_of("--step", "python_shape.py:plain"), HasSubstr("mean python_shapes.py"));
  EXPECT_THAT(error_of("--loop", "python_shapes.py:3"), HasSubstr("no statement on that line"));
  EXPECT_THAT(error_of("--step", "yield_a"), HasSubstr("is a generator"));
  EXPECT_THAT(Run({"--step", "a.py:f"}, {"true"}, 1).end().error(), HasSubstr("runs CPython"));
}

class PyTorchTest : public EachPythonTest {};
ON_PYTHONS(PyTorchTest, OneOfEach(Pythons([](const Python& python) {
             return python.has_torch && HasGil(python);
           })));

TEST_P(PyTorchTest, TheTrainingLoopHasExactStepsAndWholeStacks) {
  constexpr int kIterations = 60;
  const v1::Report report = Run({"--loop", "torch_train.py:42", "--step", "Adam.step",
                                 "--max-overhead", "1000%", "--hz", "499"},
                                {GetParam().path, Workload("torch_train.py"), "60"});
  // Only a sample may show where the last pass ends.
  EXPECT_LE(CountOf(report, v1::BOUNDARY_SAMPLED), 1);
  EXPECT_EQ(StepsNamed(report, "Adam.step").size(), kIterations);
  const std::vector<v1::Step> passes = StepsNamed(report, "torch_train.py:42");
  ASSERT_EQ(passes.size(), kIterations);
  EXPECT_EQ(passes.back().status(), v1::STATUS_OK);
  const std::vector<TrueStep> truth = TrueStepsIn(output_);
  for (int i = 0; i < kIterations; ++i) {
    EXPECT_GE(passes[i].start_unix_ns(), truth.at(i).start_ns);
    if (i > 0) {
      EXPECT_LE(passes[i - 1].start_unix_ns(), truth.at(i).start_ns);
    }
  }

  double in_loop = 0;
  double with_python = 0;
  double with_root = 0;
  std::set<int32_t> fetchers;
  for (const RecordedSample& recorded : Samples()) {
    const v1::Sample& sample = recorded.sample;
    if (recorded.PythonPath().ends_with("Images.fetch_cold_shard")) fetchers.insert(sample.pid());
    const int64_t time_ns = report.run().start_unix_ns() + sample.offset_ns();
    if (sample.tid() != passes[0].tid() || sample.cpu_ns() == 0 ||
        time_ns < passes[0].start_unix_ns() || time_ns > passes.back().start_unix_ns()) {
      continue;
    }
    ++in_loop;
    if (recorded.PythonPath().starts_with("<module>;main") && !sample.python_incomplete())
      ++with_python;
    if (sample.stack_end() == v1::STACK_END_ROOT) ++with_root;
  }
  std::cout << "Of " << in_loop << " samples in the loop, " << with_python
            << " have their Python frames and " << with_root << " their native root.\n";
  EXPECT_GE(with_python, 0.99 * in_loop);
  EXPECT_GE(with_root, 0.90 * in_loop);
  EXPECT_THAT(fetchers, testing::ElementsAre(testing::Ne(report.run().pid())));
}

}  // namespace
}  // namespace stepscope
