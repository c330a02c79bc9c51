#include <fcntl.h>
#include <sys/syscall.h>

#include <sstream>

#include "base/file.h"
#include "exporter/recording.h"
#include "tests/live/live_test.h"

namespace stepscope {
namespace {

std::vector<v1::Sample> SamplesOf(const std::string& recording) {
  std::vector<v1::Sample> samples;
  const UniqueFd file(open(recording.c_str(), O_RDONLY));
  EXPECT_TRUE(ReadRecording(file.get(), "", [&](const v1::Batch& batch) {
                samples.insert(samples.end(), batch.samples().begin(), batch.samples().end());
              }).ok());
  return samples;
}

bool IsFinishedSleep(const v1::Sample& sample) {
  return sample.wait().syscall() == SYS_clock_nanosleep &&
         sample.state() == v1::THREAD_STATE_SLEEPING && !sample.wait().ongoing();
}

class WaitsTest : public BothKernelsTest {};
ON_BOTH_KERNELS(WaitsTest);

TEST_P(WaitsTest, ThreadTotalsAgreeWithTheKernelsOwnCounts) {
  const v1::Report report = RunShapes({}, {"contend"});
  std::istringstream lines(output_);
  int checked = 0;
  std::string word;
  for (int64_t tid = 0, cpu = 0, queued = 0, slices = 0;
       lines >> word >> tid >> cpu >> queued >> slices; ++checked) {
    const auto thread = std::ranges::find(report.threads(), tid, &v1::Thread::tid);
    ASSERT_NE(thread, report.threads().end());
    EXPECT_NEAR(thread->cpu_ns(), cpu, 10e6);
    // Ours has stolen time too, and what came after the thread read its count.
    EXPECT_GT(thread->run_queue_ns(), queued * 9 / 10);
    EXPECT_GT(queued, 100e6);
    EXPECT_GE(thread->blocked_ns(), 99e6);
    EXPECT_EQ(thread->end_unix_ns() - thread->start_unix_ns(),
              thread->cpu_ns() + thread->run_queue_ns() + thread->blocked_ns());
  }
  EXPECT_EQ(checked, 2);
}

TEST_P(WaitsTest, AThreadThatWasBlockedBeforeTheAttachShowsItsStackAndItsStep) {
  Process target({Workload("shapes"), "deadlock"});
  ASSERT_TRUE(target.Says("ready"));
  Process attach({Cli(), "attach", target.id(), "--step", "Stuck", "--window", "250ms",
                  "--duration", "1600ms", "-o", Recording()},
                 options_);
  ASSERT_EQ(attach.Wait(), 0) << attach.err();
  const v1::Report report = ReportOf(Recording());

  const v1::Step stuck = StepsNamed(report, "Stuck").at(0);
  EXPECT_EQ(stuck.status(), v1::STATUS_UNFINISHED);
  EXPECT_TRUE(stuck.began_before_attach());
  EXPECT_GE(stuck.blocked_ns(), 1600e6);
  EXPECT_EQ(stuck.cpu_ns(), 0);
  EXPECT_EQ(FunctionIn(stuck, "futex").wall_ns(), stuck.wall_ns());

  const std::vector<v1::Step> windows = StepsNamed(report, "window");
  ASSERT_GE(windows.size(), 7);
  for (size_t i = 0; i + 1 < windows.size(); ++i) {
    EXPECT_EQ(windows[i].blocked_ns(), 250'000'000);
    EXPECT_EQ(FunctionIn(windows[i], "Deadlock").wall_ns(), 250'000'000);
  }
  EXPECT_EQ(target.Wait(), 0);
}

TEST_P(WaitsTest, EveryLongWaitIsASampleAndATimerIsNoWaker) {
  Run({"--hz", "999"}, {Workload("native_steps"), "40"});
  int sleeps = 0;
  for (const v1::Sample& sample : SamplesOf(Recording())) {
    if (!IsFinishedSleep(sample)) continue;
    ++sleeps;
    EXPECT_EQ(sample.wait().waker_tid(), 0);
  }
  EXPECT_EQ(sleeps, 44);
}

// A kernel that skips tracepoints does so for a few waits in a thousand, and only on a busy host.
TEST_P(WaitsTest, NoLongWaitLosesItsStackOnABusyHost) {
  Run({}, {kDebianPython, "-c", R"(
import os, resource, time
def switches(): return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
def nap():
    blocked = 0
    for _ in range(250):
        before = switches()
        time.sleep(0.012)
        # A sleeper that is preempted on its way in can find its time up.
        blocked += switches() > before
        sum(range(20_000))
    return blocked
for _ in range(16):
    if os.fork() == 0:
        os._exit(nap())
with open(os.sys.argv[1], "w") as out:
    print(sum(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(16)), file=out)
)",
           Path("blocked")});
  EXPECT_EQ(std::ranges::count_if(SamplesOf(Recording()), IsFinishedSleep),
            std::stoi(ReadFile(Path("blocked")).value_or("-1")));
}

TEST_P(WaitsTest, ManyShortWaitsKeepTheirWeightAndTheirWakerAtABoundedRate) {
  const v1::Report report = Run({}, {Workload("load"), "switches", "200000"});
  int64_t waiting_ns = 0;
  for (const v1::Thread& thread : report.threads())
    waiting_ns += thread.run_queue_ns() + thread.blocked_ns();
  EXPECT_NEAR(Folded("wall", "") - Folded("cpu", ""), waiting_ns, waiting_ns * 0.4);
  EXPECT_LT(report.summary().wait_sample_count(),
            100 + report.summary().duration_ns() / 1e9 * 99 * 5);
  EXPECT_GT(std::ranges::count_if(
                SamplesOf(Recording()),
                [](const v1::Sample& sample) { return sample.wait().waker_tid() != 0; }),
            0);
}

TEST_F(LiveTest, WindowsTileTheRun) {
  const v1::Report report =
      Run({"--window", "1s"}, {"sh", "-c", Workload("native_steps") + " 50; true"});
  ASSERT_GE(report.steps_size(), 2);
  EXPECT_EQ(report.steps(0).wall_ns(), 1'000'000'000);
  EXPECT_EQ(report.steps(1).start_unix_ns(), report.steps(0).start_unix_ns() + 1'000'000'000);
  EXPECT_EQ(report.steps().rbegin()->status(), v1::STATUS_UNFINISHED);
  EXPECT_EQ(report.steps(0).other_threads().at(0).name(), "native_steps");
  EXPECT_EQ(report.steps(0).other_threads(0).functions(0).name(), "burn(int)");
}

}  // namespace
}  // namespace stepscope
