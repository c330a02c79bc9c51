#include "tests/live/findings_test.h"

#include <sched.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tests/live/test_cgroup.h"

namespace stepscope {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using F = v1::Finding;

std::string FindingsTest::TorchPython() {
  const auto pythons = Pythons([](const Python& python) { return python.has_torch; });
  return pythons.empty() ? "" : pythons[0].path;
}

F FindingsTest::Found(const v1::Report& report, F::Kind kind) {
  const auto found = std::ranges::find(report.findings(), kind, &F::kind);
  if (found != report.findings().end()) return *found;
  ADD_FAILURE() << "no " << F::Kind_Name(kind) << " among:\n" << Texts(report);
  return {};
}

size_t FindingsTest::CountOf(const v1::Report& report, F::Kind kind) {
  return std::ranges::count(report.findings(), kind, &F::kind);
}

std::string FindingsTest::Texts(const v1::Report& report) {
  std::string texts;
  for (const F& finding : report.findings()) absl::StrAppend(&texts, finding.text(), "\n");
  return texts;
}

Job::Job(const Words& command, const Words& environment)
    : process_(Words{"setsid"} + command, {environment}) {}

Job::~Job() { kill(-process_.pid(), SIGKILL); }

namespace {

class SlowJobTest : public FindingsTest {
 protected:
  // The steps in which the program said "slow TIME".
  std::vector<uint64_t> StepsSaidSlow(const v1::Report& report) const {
    std::vector<uint64_t> indexes;
    for (const int64_t time_ns : Said("slow")) {
      for (const v1::Step& step : MainSteps(report)) {
        if (step.start_unix_ns() <= time_ns && time_ns < step.start_unix_ns() + step.wall_ns())
          indexes.push_back(step.index());
      }
    }
    return indexes;
  }
  static std::string AnyCpu() { return std::to_string(sched_getcpu()); }
};

TEST_F(SlowJobTest, EveryFourthStepWaitsForOneOfFourWorkers) {
  const F finding = Found(Run({}, Question({"slow_workers"})), F::KIND_SLOW_STEPS);
  EXPECT_EQ(finding.period(), 4U);
  EXPECT_THAT(finding.text(),
              AllOf(HasSubstr("Every 4th step"), HasSubstr("is sleeping in fetch_remote_batch")));
  EXPECT_EQ(finding.reason(), v1::REASON_PIPE);
  // A busy host shortens the waits, since the work between them takes longer.
  const std::vector<int64_t> waits = Said("waited");
  ASSERT_EQ(waits.size(), 11U);
  EXPECT_NEAR(finding.extra_ns(), std::reduce(waits.begin(), waits.end()) / 11.0, 50e6);
  ASSERT_EQ(finding.chain_size(), 2);
  EXPECT_NE(finding.chain(0).pid(), finding.chain(1).pid());
}

TEST_F(SlowJobTest, ASlowDiskIsToldFromSlowDecoding) {
  // The test's own folder may be in memory.
  std::string folder = "/var/tmp/stepscope-test.XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const auto slowdown = [&](const std::string& mode) {
    return Found(Run({}, Question({"small_files", folder, mode})), F::KIND_SHIFT);
  };
  const F disk = slowdown("disk");
  const F decode = slowdown("decode");
  std::filesystem::remove_all(folder);
  EXPECT_THAT(disk.text(), AllOf(ContainsRegex("waiting for the disk in .*read_sample"),
                                 ContainsRegex("on files such as .*\\.bin")));
  EXPECT_THAT(decode.text(),
              AllOf(ContainsRegex("using the CPU in .*decode_sample"), Not(HasSubstr("disk"))));
}

TEST_F(SlowJobTest, WorkersOnOneCpuHaveTheirAffinityNamed) {
  const v1::Report report = Run({}, Question({"busy_workers", AnyCpu()}));
  const F finding = Found(report, F::KIND_CPU_SHORTAGE);
  EXPECT_EQ(finding.reason(), v1::REASON_RUN_QUEUE);
  EXPECT_THAT(finding.text(),
              AllOf(ContainsRegex("for (7|8|9)[0-9]% of the time"),
                    ContainsRegex("[34] threads ready at once, and its affinity allows 1 of")));
  EXPECT_EQ(CountOf(report, F::KIND_SLOW_STEPS), 0U) << Texts(report);
}

TEST_F(SlowJobTest, WorkersThatYieldAtABarrierOnOneCpuAreTooMany) {
  EXPECT_THAT(Texts(Run({}, Question({"yielding_workers", AnyCpu()}))),
              ContainsRegex("[5-8] threads ready at once, and its affinity allows 1 of"));
}

TEST_F(SlowJobTest, WorkersUnderAQuotaAreThrottled) {
  const TestCgroup cgroup("cpu");
  // So that the quota holds it back, and not the host's other work.
  cgroup.is_unified() ? cgroup.Set("cpu.weight", "10000") : cgroup.Set("cpu.shares", "102400");
  if (!cgroup.Set(cgroup.is_unified() ? "cpu.max" : "cpu.cfs_quota_us", "50000"))
    GTEST_SKIP() << "needs a cgroup with the CPU controller";
  const v1::Report report = Run({}, cgroup.Inside(Question({"busy_workers"})));
  const F finding = Found(report, F::KIND_CPU_SHORTAGE);
  EXPECT_EQ(finding.reason(), v1::REASON_THROTTLED);
  EXPECT_THAT(finding.text(), ContainsRegex("stepscope-test-[0-9]+ has a CPU quota of 0.5 CPU"));
  EXPECT_EQ(CountOf(report, F::KIND_SLOW_STEPS), 0U) << Texts(report);
}

TEST_F(SlowJobTest, FullCollectionsAreBlamedOnTheCollector) {
  const v1::Report report = Run({}, Question({"full_collections"}));
  const F finding = Found(report, F::KIND_SLOW_STEPS);
  EXPECT_EQ(finding.reason(), v1::REASON_GARBAGE_COLLECTION);
  EXPECT_THAT(finding.step_indexes(), testing::ElementsAreArray(StepsSaidSlow(report)));
}

TEST_F(SlowJobTest, AThreadThatHoldsTheGilIsNamed) {
  const v1::Report report = Run({}, Question({"background_saver"}));
  const F finding = Found(report, F::KIND_SLOW_STEPS);
  EXPECT_EQ(finding.reason(), v1::REASON_GIL);
  EXPECT_THAT(finding.text(), ContainsRegex("held by thread [0-9]+, which .*serialize_state"));
  EXPECT_THAT(finding.step_indexes(), testing::ElementsAreArray(StepsSaidSlow(report)));
}

TEST_F(SlowJobTest, OnlyTheScanOfAGrowingListIsBlamed) {
  const v1::Report report = Run({}, Question({"growing_list"}));
  EXPECT_THAT(Found(report, F::KIND_TREND).text(),
              AllOf(HasSubstr("using the CPU in scan_history"), Not(HasSubstr("optimize")),
                    HasSubstr("Resident memory goes from")));
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_GT(steps.size(), 100U);
  // It keeps 200 kB in each step.
  const v1::Step& early = steps[steps.size() - 100];
  const v1::Step& late = steps[steps.size() - 20];
  EXPECT_NEAR(late.resident_bytes() - early.resident_bytes(), 80 * 200e3, 2e6);
  EXPECT_NEAR(late.page_faults(), 200e3 / 4096, 30);
}

TEST_F(SlowJobTest, DenormalsAreFoundOnAProcessorThatTheySlow) {
  const v1::Report report = Run({}, Question({"denormals", Workload("libdenormals.so")}));
  const std::vector<int64_t> times = Said("scaled");
  ASSERT_EQ(times.size(), 120U);
  const auto extra_ns = (std::reduce(times.begin() + 60, times.end()) -
                         std::reduce(times.begin(), times.begin() + 60)) /
                        60;
  // Whatever this processor loses is what the findings claim, to within half of a usual step.
  int64_t claimed_ns = 0;
  for (const F& finding : report.findings()) {
    if (finding.kind() != F::KIND_SHIFT && finding.kind() != F::KIND_TREND) continue;
    claimed_ns += finding.extra_ns();
    EXPECT_THAT(finding.text(), HasSubstr("ScaleValues"));
  }
  EXPECT_LE(std::abs(claimed_ns - extra_ns), 5 * kMillisecond + extra_ns / 5) << Texts(report);
}

TEST_F(SlowJobTest, ASteadyJobHasNoSlowStepsAndABusyHostIsRunQueueTime) {
  const auto blames_the_job = [](const v1::Report& report) {
    return std::cmp_less(CountOf(report, F::KIND_CPU_SHORTAGE) + CountOf(report, F::KIND_TYPICAL),
                         report.findings_size());
  };
  const Words pinned = {"taskset", "-c", AnyCpu()};
  const v1::Report quiet = Run({}, pinned + Question({"steady"}));
  EXPECT_GT(MainSteps(quiet).size(), 135U);
  EXPECT_FALSE(blames_the_job(quiet)) << Texts(quiet);

  const Words bursts = pinned + Question({"bursts"});
  const Process first(bursts);
  const Process second(bursts);
  const v1::Report noisy = Run({}, pinned + Question({"steady"}));
  EXPECT_FALSE(blames_the_job(noisy)) << Texts(noisy);
  const F finding = Found(noisy, F::KIND_CPU_SHORTAGE);
  EXPECT_THAT(finding.text(), AllOf(HasSubstr("Run-queue time"), HasSubstr("The host is busy")));
  EXPECT_GT(finding.step_indexes_size(), 5);
}

TEST_F(SlowJobTest, DiffNamesWhatTheSlowerRunAdds) {
  Run({}, Question({"steady", "80"}));
  std::filesystem::rename(Recording(), Path("before.steps"));
  Run({}, Question({"steady", "80", "augments"}));
  const auto diff = [&](const Words& arguments, int expected_exit = 0) {
    Process cli(Words{Cli(), "diff"} + arguments);
    EXPECT_EQ(cli.Wait(), expected_exit);
    return cli.out() + cli.err();
  };
  const auto difference =
      FromJson<v1::Difference>(diff({Path("before.steps"), Recording(), "--json"}));
  const auto cpu =
      std::ranges::find(difference.reasons(), v1::REASON_CPU, &v1::Difference::Row::reason);
  ASSERT_NE(cpu, difference.reasons().end());
  // The job computes until its CPU clock has moved, however fast the host is. So what `diff` has
  // left out for the host's speed is put back.
  EXPECT_NEAR(cpu->after_ns() * difference.host_factor() - cpu->before_ns(), 15e6, 3e6);
  EXPECT_THAT(diff({Path("before.steps"), Recording()}),
              AllOf(HasSubstr("Second: "), HasSubstr("augment > compute")));
  EXPECT_THAT(diff({Recording(), Recording(), "--fail-over", "5%"}), HasSubstr("within the noise"));
  EXPECT_THAT(diff({Path("before.steps"), Recording(), "--fail-over", "5%"}, 3),
              HasSubstr("over the limit of 5%"));
  diff({Path("before.steps"), Recording(), "--fail-over", "500%"});
  diff({Recording(), Path("before.steps"), "--fail-over", "5%"});
  diff({Recording(), Recording(), "--fail-over", "5"}, 2);
  EXPECT_THAT(diff({Recording(), Recording(), "--name", "nope"}, 1),
              HasSubstr("has no steps named 'nope'; give --name one of"));
  EXPECT_THAT(diff({Recording(), Path("none")}, 1), HasSubstr("cannot read"));
  Run({"--window", "100ms"}, Question({"steady", "30"}));
  EXPECT_THAT(diff({Path("before.steps"), Recording(), "--fail-over", "5%"}, 4),
              HasSubstr("has no steps like"));
  EXPECT_THAT(diff({Recording(), Recording(), "--fail-over", "5%"}, 4),
              HasSubstr("windows of time"));
}

}  // namespace
}  // namespace stepscope
