#include <csignal>
#include <fstream>
#include <set>

#include "tests/live/live_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

class StepsTest : public BothKernelsTest {};
ON_BOTH_KERNELS(StepsTest);

TEST_P(StepsTest, NativeStepsAgreesWithItsOwnRecord) {
  ExpectAgreementWithOwnRecord({Workload("native_steps"), "100"});
}

TEST_P(StepsTest, NestingRecursionBranchesExceptionsTailCallsAndLibraries) {
  const Words names = {"Outer", "Plain", "Recurse", "Branches", "Tail", "linked_step"};
  Words options = {"--hz", "499"};
  for (const std::string& name : names) options = options + Words{"--step", name};
  const v1::Report report = RunShapes(options, {"functions"});
  for (const std::string& name : names) ExpectStepsMatchCalls(report, name);
  EXPECT_EQ(StepsNamed(report, "Plain").at(3).parent().name(), "Outer");
  EXPECT_EQ(StepsNamed(report, "Plain").at(3).parent().index(), 1);
  EXPECT_EQ(StepsNamed(report, "Recurse").at(3).depth(), 3);
  EXPECT_EQ(report.gaps_size(), 0) << "all probes were set before the command began";
}

TEST_P(StepsTest, TailCallsThroughAPointerAndIntoAnotherStep) {
  const v1::Report report =
      RunShapes({"--step", "TailByPointer", "--step", "TailToStep", "--step", "Plain"}, {"tails"});
  ExpectStepsMatchCalls(report, "TailByPointer");
  ExpectStepsMatchCalls(report, "TailToStep");
  EXPECT_EQ(StepsNamed(report, "Plain").at(9).parent().name(), "TailToStep");
}

TEST_P(StepsTest, InstructionsThatTakeNoProbe) {
  const v1::Report report = RunShapes({"--step", "Atomic", "--step", "Tail"}, {"atomics"});
  ExpectStepsMatchCalls(report, "Atomic");
  ExpectStepsMatchCalls(report, "Tail");
}

TEST_F(LiveTest, TheLineOfAForLoopCountsThatLoopsPasses) {
  RunShapes({}, {"nested_loops"});
  const int line = std::stoi(output_.substr(5));
  const std::string outer = "shapes.cc:" + std::to_string(line);
  const std::string inner = "shapes.cc:" + std::to_string(line + 1);
  const v1::Report report = RunShapes({"--loop", outer, "--loop", inner}, {"nested_loops"});
  EXPECT_EQ(StepsNamed(report, outer).size(), 3);
  EXPECT_EQ(StepsNamed(report, inner).size(), 30);
  EXPECT_EQ(report.steps(0).name(), outer) << "its first pass is not missed";
}

TEST_P(StepsTest, AnyThread) {
  const v1::Report report = RunShapes({"--step", "Plain"}, {"threads"});
  ExpectStepsMatchCalls(report, "Plain");
  std::set<uint64_t> indexes;
  for (const v1::Step& step : report.steps()) indexes.insert(step.index());
  EXPECT_EQ(indexes.size(), 40);
  EXPECT_EQ(*indexes.rbegin(), 39);
}

TEST_P(StepsTest, ForkedAndExecedChildren) {
  ExpectStepsMatchCalls(RunShapes({"--step", "Plain"}, {"children"}), "Plain");
}

TEST_P(StepsTest, AfterTheMainThreadHasExited) {
  ExpectStepsMatchCalls(RunShapes({"--step", "Plain"}, {"main_exits"}), "Plain");
}

TEST_P(StepsTest, AfterAnotherThreadHasExeced) {
  ExpectStepsMatchCalls(RunShapes({"--step", "Plain"}, {"thread_execs"}), "Plain");
}

TEST_P(StepsTest, ANameStaysPendingAcrossExecAndDlopen) {
  // The script keeps the program's name out of the command line.
  std::ofstream(Path("job.sh")) << "exec " << Workload("shapes") << " plugins "
                                << Workload("libfirst.so") << " first_step\n";
  ExpectStepsMatchCalls(Run({"--step", "first_step"}, {"sh", Path("job.sh")}), "first_step");
}

TEST_F(LiveTest, AStaticProgramHasStepsFailuresAndWholeStacks) {
  const v1::Report report =
      Run({"--step", "train_step", "--hz", "499"}, {Workload("native_steps_static"), "25"});
  EXPECT_EQ(report.summary().step_count(), 25);
  EXPECT_EQ(report.steps().rbegin()->status(), v1::STATUS_FAILED);
  EXPECT_EQ(Folded("cpu", "main;train_step(int);backward()"), Folded("cpu", "backward()"));
  EXPECT_GT(Folded("cpu", "backward()"), 0);
}

TEST_F(LiveTest, ALongJumpFailsTheStepWithASampledEnd) {
  const v1::Report report = RunShapes({"--step", "Jumps"}, {"jumps"});
  ASSERT_EQ(report.steps_size(), 5);
  for (const v1::Step& step : report.steps()) {
    EXPECT_EQ(step.status(), v1::STATUS_FAILED);
    EXPECT_EQ(step.boundary(), v1::BOUNDARY_SAMPLED);
  }
}

TEST_F(LiveTest, TheWayAProcessEndsDecidesItsOpenStep) {
  const Words options = {"--step", "Dies"};
  EXPECT_EQ(RunShapes(options, {"dies", "0"}).steps().at(0).status(), v1::STATUS_UNFINISHED);
  EXPECT_EQ(RunShapes(options, {"dies", "7"}, 7).steps().at(0).failure(), "exit status 7");
  const v1::Step crashed = RunShapes(options, {"dies", "crash"}, 128 + SIGKILL).steps().at(0);
  EXPECT_EQ(crashed.status(), v1::STATUS_FAILED);
  EXPECT_EQ(crashed.failure(), "killed by signal 9");
}

TEST_F(LiveTest, ALoopRunsFromOneArrivalToTheNext) {
  RunShapes({}, {"loops"});
  const std::string line = "shapes.cc:" + std::to_string(std::stoi(output_.substr(5)));
  for (const std::string& place : {std::string("Burn"), line}) {
    const v1::Report report = RunShapes({"--loop", place}, {"loops"});
    ASSERT_EQ(report.steps_size(), 20) << place;
    for (int i = 0; i < 19; ++i) {
      const v1::Step& step = report.steps(i);
      EXPECT_EQ(step.start_unix_ns() + step.wall_ns(), report.steps(i + 1).start_unix_ns());
      EXPECT_EQ(step.status(), v1::STATUS_OK);
      EXPECT_GT(step.wall_ns(), 3'000'000);
    }
    // The last pass has an end only if a sample falls between the loop and the job's exit.
    const v1::Step& last = report.steps(19);
    EXPECT_TRUE(last.status() == v1::STATUS_UNFINISHED || last.boundary() == v1::BOUNDARY_SAMPLED);
  }
}

TEST_F(LiveTest, TheTextReportNamesTheCauseOfTheSlowSteps) {
  Run({"--step", "train_step", "--hz", "499"}, {Workload("native_steps"), "30"});
  for (const char* part : {"MEDIAN", "█", "Where the time went", "backward()", "Slowest steps",
                           "in save_checkpoint"}) {
    EXPECT_THAT(errors_, HasSubstr(part));
  }
  Process detail({Cli(), "report", Recording(), "--step-index", "24"});
  EXPECT_EQ(detail.Wait(), 0);
  EXPECT_THAT(detail.out(), HasSubstr("train_step step 24: failed"));
}

TEST_F(LiveTest, SqliteGivesWholeStacksAndAStepForEachRow) {
  if (Process({"sqlite3", "-version"}).Wait() != 0) GTEST_SKIP() << "needs sqlite3";
  // Five rows, each of which takes a long count; one more call finds that there are no more.
  const std::string query =
      "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x+1 FROM n WHERE x < 2500000) SELECT x "
      "FROM n WHERE x % 500000 = 0";
  const v1::Report report = Run({"--step", "sqlite3_step", "--hz", "999"},
                                {"sqlite3", "-init", "/dev/null", ":memory:", query});
  EXPECT_EQ(output_, "500000\n1000000\n1500000\n2000000\n2500000\n");
  int rows = 0;
  for (const v1::Step& step : report.steps()) {
    EXPECT_EQ(step.status(), v1::STATUS_OK);
    EXPECT_EQ(step.boundary(), v1::BOUNDARY_EXACT);
    if (step.cpu_ns() < 10'000'000) continue;
    ++rows;
    EXPECT_GT(FunctionIn(step, "sqlite3VdbeExec").cpu_ns(), step.cpu_ns() * 9 / 10);
  }
  EXPECT_EQ(rows, 5);
  EXPECT_GT(Folded("cpu", "__libc_start_main"), Folded("cpu", "") * 97 / 100);
}

}  // namespace
}  // namespace stepscope
