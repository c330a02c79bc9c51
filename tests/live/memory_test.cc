#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "collector/process/procfs.h"
#include "gmock/gmock.h"
#include "tests/live/findings_test.h"
#include "tests/live/test_cgroup.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class MemoryTest : public FindingsTest {
 protected:
  using F = v1::Finding;

  static Words MemoryJob(const Words& scenario, const std::string& python = kDebianPython) {
    return Words{python, Workload("memory_jobs.py")} + scenario;
  }
  static uint32_t Line(const std::string& mark) { return LineOf(mark, Workload("memory_jobs.py")); }
  static size_t CountOfMemoryFindings(const v1::Report& report) {
    return CountOf(report, F::KIND_MEMORY_GROWTH) + CountOf(report, F::KIND_COPY_ON_WRITE);
  }
  static const F* OnPageFaults(const v1::Report& report) {
    const auto found = std::ranges::find_if(report.findings(), [](const F& finding) {
      return finding.kind() == F::KIND_BOTTLENECK && finding.reason() == v1::REASON_PAGE_FAULT;
    });
    return found == report.findings().end() ? nullptr : &*found;
  }
  static bool Limit(const TestCgroup& cgroup, const std::string& size) {
    cgroup.is_unified() ? cgroup.Set("memory.swap.max", "0") : cgroup.Set("memory.swappiness", "0");
    return cgroup.Set(cgroup.is_unified() ? "memory.max" : "memory.limit_in_bytes", size);
  }
  // Holds the rate against the job's own count.
  F GrowthIn(const v1::Report& report) {
    const F finding = Found(report, F::KIND_MEMORY_GROWTH);
    const auto true_bytes = static_cast<double>(Said("grew").at(0));
    EXPECT_NEAR(finding.memory_growth().bytes_per_step(), true_bytes, true_bytes / 4)
        << finding.text();
    return finding;
  }
};

TEST_F(MemoryTest, TheLineThatKeepsMemoryIsBlamedAndNotTheOneThatTakesItsFaults) {
  const v1::Report report = Run({}, {kDebianPython, "-B", Built("tests/jobs/growing_memory.py")});
  const F finding = Found(report, F::KIND_MEMORY_GROWTH);
  EXPECT_EQ(finding.culprit().function(), "remember") << finding.text();
  EXPECT_THAT(finding.text(), testing::Not(HasSubstr("featurize")));
  // On a virtual machine's untouched memory, those faults take a quarter of each step.
  EXPECT_LT(std::ranges::find(report.findings(), F::KIND_MEMORY_GROWTH, &F::kind),
            std::ranges::find(report.findings(), v1::REASON_PAGE_FAULT, &F::reason));
  const std::vector<v1::Step> steps = MainSteps(report);
  ASSERT_GT(steps.size(), 250);
  int64_t growth_bytes = 0;
  for (size_t i = 50; i < 250; ++i) growth_bytes += steps[i].memory_growth_bytes();
  EXPECT_NEAR(growth_bytes / 200.0, 2 << 20, 0.05 * (2 << 20));
}

TEST_F(MemoryTest, PagesThatStayAreToldFromThoseThatAreFreed) {
  const F finding = GrowthIn(Run({}, MemoryJob({"mapped"})));
  EXPECT_EQ(finding.culprit().line(), Line("touch")) << finding.text();
  EXPECT_THAT(finding.text(), testing::Not(HasSubstr("scratch_space")));
}

TEST_F(MemoryTest, SmallObjectsInRecycledPagesAreTracedToTheirLine) {
  const F finding = GrowthIn(Run({}, MemoryJob({"small_objects"})));
  EXPECT_EQ(finding.culprit().line(), Line("log")) << finding.text();
}

TEST_F(MemoryTest, SmallNativeBlocksInRecycledPagesAreTracedToTheirFunction) {
  Tool({"g++", "-O2", "-g", Workload("small_leak.cc"), "-o", Path("small_leak")});
  const F finding = Found(Run({}, {Path("small_leak")}), F::KIND_MEMORY_GROWTH);
  EXPECT_EQ(finding.culprit().function(), "OpenSessions") << finding.text();
}

TEST_F(MemoryTest, TensorsThatAreKeptAreTracedToTheirLine) {
  if (FrameworksPython().empty()) GTEST_SKIP() << "needs the frameworks; run ./dev pythons";
  const F finding =
      Found(Run({}, MemoryJob({"torch_outputs"}, FrameworksPython())), F::KIND_MEMORY_GROWTH);
  EXPECT_EQ(finding.culprit().line(), Line("torch")) << finding.text();
}

TEST_F(MemoryTest, WhatTakesNoMoreOfTheHostIsNeitherALeakNorACopy) {
  for (const Words& scenario : {Words{"levels_off"}, Words{"reads_a_file", Path("data")},
                                Words{"reads_shared_memory"}, Words{"forked_adder"}}) {
    const v1::Report report = Run({}, MemoryJob(scenario));
    EXPECT_EQ(CountOfMemoryFindings(report), 0) << Texts(report);
  }
}

TEST_F(MemoryTest, SharedMemoryThatIsKeptIsALeak) {
  const F finding = Found(Run({}, MemoryJob({"keeps_shared_memory"})), F::KIND_MEMORY_GROWTH);
  EXPECT_NEAR(finding.memory_growth().bytes_per_step(), 1 << 20, 1 << 18) << finding.text();
}

TEST_F(MemoryTest, ASharedLeakIsFoundThoughItsLastStepsAreReadAfterTheJobHasEnded) {
  Process run(Words{Cli(), "run", "-o", Recording(), "--"} + MemoryJob({"keeps_shared_memory"}),
              options_);
  ASSERT_TRUE(run.Says("is at step 150"));
  run.Signal(SIGSTOP);
  const auto pid = static_cast<int>(NumbersAfter("pid", run.out()).at(0));
  EXPECT_TRUE(Eventually([pid] { return ReadStat(pid).value_or(ProcStat()).state == 'Z'; }));
  run.Signal(SIGCONT);
  ASSERT_EQ(run.Wait(), 0) << run.err();
  const F finding = Found(ReportOf(Recording()), F::KIND_MEMORY_GROWTH);
  EXPECT_NEAR(finding.memory_growth().bytes_per_step(), 1 << 20, 1 << 18) << finding.text();
}

TEST_F(MemoryTest, WithoutBpfGrowthIsStillFound) {
  options_.environment = {"STEPSCOPE_WITHOUT=bpf"};
  GrowthIn(Run({}, MemoryJob({"hoards", "250"})));
}

TEST_F(MemoryTest, BuffersThatAreFaultedInAgainCostTimeUntilMallocKeepsThem) {
  // A host that gives every mapping huge pages would have few faults.
  const Words job = Words{kDebianPython, "-c",
                          "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); "
                          "os.execv(sys.argv[1], sys.argv[1:])"} +
                    MemoryJob({"refaults"});
  const v1::Report report = Run({}, job);
  const F* finding = OnPageFaults(report);
  ASSERT_NE(finding, nullptr) << Texts(report);
  EXPECT_EQ(finding->culprit().line(), Line("buffer"));
  EXPECT_THAT(finding->text(), HasSubstr("freed and then touched again"));
  EXPECT_EQ(CountOfMemoryFindings(report), 0) << Texts(report);

  options_.environment = {"MALLOC_MMAP_THRESHOLD_=1073741824", "MALLOC_TRIM_THRESHOLD_=4294967296"};
  EXPECT_THAT(finding->advice(),
              AllOf(HasSubstr(options_.environment[0]), HasSubstr(options_.environment[1])));
  const v1::Report mended = Run({}, job);
  EXPECT_EQ(OnPageFaults(mended), nullptr) << Texts(mended);
}

TEST_F(MemoryTest, AForkedReaderCopiesItsParentsObjectsAndIsNoLeak) {
  const v1::Report report = Run({}, MemoryJob({"forked_reader"}));
  EXPECT_EQ(Found(report, F::KIND_COPY_ON_WRITE).culprit().line(), Line("read")) << Texts(report);
  EXPECT_EQ(CountOf(report, F::KIND_MEMORY_GROWTH), 0) << Texts(report);
}

TEST_F(MemoryTest, TheTimeLeftIsThatToTheCgroupsLimitAndAKillThereIsTold) {
  const TestCgroup cgroup("memory");
  if (!Limit(cgroup, "400M")) GTEST_SKIP() << "needs a cgroup with the memory controller";
  const v1::Report survived = Run({}, cgroup.Inside(MemoryJob({"hoards", "200"})));
  const F growth = GrowthIn(survived);
  EXPECT_EQ(growth.culprit().line(), Line("hoard")) << growth.text();
  EXPECT_THAT(growth.text(), HasSubstr("the limit of 419 MB of its cgroup"));
  // It has used half of its room.
  const double steps_left = static_cast<double>(growth.memory_growth().time_left_ns()) *
                            static_cast<double>(growth.memory_growth().bytes_per_second()) /
                            kSecond / (1 << 20);
  EXPECT_NEAR(steps_left, 195, 40) << growth.text();

  const v1::Report killed = Run({}, cgroup.Inside(MemoryJob({"hoards", "1000"})), 128 + SIGKILL);
  ASSERT_FALSE(killed.findings().empty());
  EXPECT_EQ(killed.findings(0).kind(), F::KIND_OUT_OF_MEMORY) << Texts(killed);
  EXPECT_THAT(killed.findings(0).text(), HasSubstr("the limit of 419 MB of its cgroup"));
  EXPECT_EQ(CountOf(killed, F::KIND_MEMORY_GROWTH), 1) << Texts(killed);
}

TEST_F(MemoryTest, AKillIsToldRightByAProfilerThatHasFallenBehind) {
  const TestCgroup cgroup("memory");
  if (!Limit(cgroup, "400M")) GTEST_SKIP() << "needs a cgroup with the memory controller";
  const Words job = {kDebianPython, "-uc", R"(
import mmap, os, time
kept = []
while True:
    kept.append(mmap.mmap(-1, 4 << 20))
    kept[-1].write(bytes(4 << 20))
    if len(kept) == 45: print("pid", os.getpid(), "holds 189 MB")
    time.sleep(0.04))"};
  Process run(Words{Cli(), "run", "-o", Recording(), "--"} + cgroup.Inside(job), options_);
  ASSERT_TRUE(run.Says("189 MB"));
  run.Signal(SIGSTOP);
  const auto pid = static_cast<int>(NumbersAfter("pid", run.out()).at(0));
  EXPECT_TRUE(Eventually([pid] { return ReadStat(pid).value_or(ProcStat()).state == 'Z'; }));
  run.Signal(SIGCONT);
  ASSERT_EQ(run.Wait(), 128 + SIGKILL) << run.err();
  EXPECT_THAT(Found(ReportOf(Recording()), F::KIND_OUT_OF_MEMORY).text(),
              testing::ContainsRegex(
                  "hold ([5-9][0-9]\\.[0-9]|[1-4][0-9][0-9]) MB, against the limit of 419 MB"));
}

TEST_F(MemoryTest, AnotherKillIsNotPutDownToMemory) {
  const v1::Report report = Run({}, {"sh", "-c", "sleep 0.2; kill -9 $$"}, 128 + SIGKILL);
  EXPECT_EQ(CountOf(report, F::KIND_OUT_OF_MEMORY), 0) << Texts(report);
}

}  // namespace
}  // namespace stepscope
