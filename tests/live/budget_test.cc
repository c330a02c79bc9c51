#include <fcntl.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <set>

#include "collector/process/procfs.h"
#include "exporter/recording.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

class BudgetTest : public ServiceTest {
 protected:
  // The run up to two seconds after its first adjustment.
  v1::Report AfterAnAdjustment(const std::string& run) {
    EXPECT_TRUE(Eventually([&] {
      usleep(500'000);
      Call(0, {"fetch", run, "-o", Recording()});
      int64_t adjusted_ns = INT64_MAX;
      int64_t sealed_ns = 0;
      const UniqueFd file(open(Recording().c_str(), O_RDONLY));
      const auto read = ReadRecording(file.get(), run, [&](const v1::Batch& batch) {
        sealed_ns = batch.sealed_unix_ns();
        if (batch.adjustments_size() > 0) adjusted_ns = std::min(adjusted_ns, sealed_ns);
      });
      return read.ok() && sealed_ns - adjusted_ns > 2'000'000'000;
    }));
    return ReportOf(Recording());
  }

  static int64_t ExactStepsAfter(const v1::Report& report, const std::string& name,
                                 int64_t time_ns) {
    return std::ranges::count_if(StepsNamed(report, name), [&](const v1::Step& step) {
      return step.start_unix_ns() > time_ns && step.boundary() == v1::BOUNDARY_EXACT;
    });
  }

  struct Level {
    int64_t memory_kb = 0;
    size_t mappings = 0;
    std::multiset<std::string> descriptors;  // BPF objects among them.
  };

  Level DaemonsLevel() {
    Level level{static_cast<int64_t>(ProcStatus(daemon_->pid()).Numbers("RssAnon").at(0)),
                ReadMaps(daemon_->pid()).size()};
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator("/proc/" + daemon_->id() + "/fd")) {
      level.descriptors.insert(fs::read_symlink(entry, ignored));
    }
    return level;
  }
};

TEST_F(BudgetTest, TheRateOfWaitsIsLoweredFirstAndTheirTimeStillAddsUp) {
  StartDaemon("[budget]\ncpu = 0.01%");
  // A fixed period could keep in step with the sampling.
  constexpr char kHelpers[] = R"(
import random, threading, time
def nap(): time.sleep(random.uniform(0, 0.06))
def doze(): time.sleep(random.uniform(0, 0.02))
def helper():
    while True: nap(); doze()
for _ in range(16): threading.Thread(target=helper).start()
)";
  const Process job({"/usr/bin/python3", "-c", kHelpers},
                    {.environment = {"STEPSCOPE=--window 500ms"}});
  const v1::Report report = AfterAnAdjustment(RunOf(job));
  EXPECT_EQ(report.adjustments(0).wait_hz(), 5);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("each thread's waits became 5 Hz")));
  const double asleep_ns = 16.0 * static_cast<double>(report.summary().duration_ns());
  EXPECT_NEAR(Folded("wall", ";nap;") / asleep_ns, 0.75, 0.1);
  EXPECT_NEAR(Folded("wall", ";doze;") / asleep_ns, 0.25, 0.1);
}

TEST_F(BudgetTest, TheRateIsLoweredUnlessACommandLineGaveIt) {
  StartDaemon("[budget]\ncpu = 0.01%");
  // Discovery would hold back the steps that follow the adjustment.
  const Process job({Workload("load"), "deep", "100000"},
                    {.environment = {"STEPSCOPE=--hz 999 --window 500ms"}});
  const std::string budgeted = RunOf(job);
  const std::string typed = RunIn(Call(0, {"attach", job.id(), "--hz", "999", "--background"}));
  const v1::Report report = AfterAnAdjustment(budgeted);
  EXPECT_LT(report.adjustments(0).hz(), 99);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("the rate was lowered")));
  EXPECT_LT(report.steps().rbegin()->sample_count(), report.steps(0).sample_count() / 5);
  EXPECT_EQ(Fetch(typed).adjustments_size(), 0);

  StartDaemon("[budget]\nmax_hz = 50");
  const std::string list = Call(0, {"list"});
  EXPECT_THAT(list, testing::ContainsRegex(budgeted + ".* s +[0-9] ")) << "it stays lowered";
  EXPECT_THAT(list, testing::ContainsRegex(typed + ".* s +50 ")) << "a new cap holds";
}

TEST_F(BudgetTest, ANativeStepThatIsCalledTooOftenLosesItsProbesAndOthersKeepTheirs) {
  StartDaemon("[budget]\ncpu = 5%");
  const Process job({Workload("load"), "deep", "100000"},
                    {.environment = {"STEPSCOPE=--step descend --step leaf"}});
  const v1::Report report = AfterAnAdjustment(RunOf(job));
  EXPECT_EQ(report.adjustments(0).sampled_series(), "descend");
  const int64_t after_ns = report.adjustments(0).time_unix_ns() + 200'000'000;
  EXPECT_GT(ExactStepsAfter(report, "descend", 0), 0);
  EXPECT_EQ(ExactStepsAfter(report, "descend", after_ns), 0);
  EXPECT_GT(StepsNamed(report, "descend").back().start_unix_ns(), after_ns);
  EXPECT_GT(ExactStepsAfter(report, "leaf", after_ns), 100);
}

TEST_F(BudgetTest, EvenATypedPythonStepIsHeldToTheCap) {
  StartDaemon("[budget]\nmax_cpu = 5%");
  const Process job({"/usr/bin/python3", Workload("python_load.py"), "1000000"});
  const v1::Report report = AfterAnAdjustment(RunIn(Call(
      0, {"attach", job.id(), "--step", "path_a", "--max-overhead", "1000%", "--background"})));
  EXPECT_EQ(report.adjustments(0).sampled_series(), "path_a");
  EXPECT_DOUBLE_EQ(report.adjustments(0).allowed_cpu_share(), 0.05);
  EXPECT_EQ(ExactStepsAfter(report, "path_a", report.adjustments(0).time_unix_ns() + 200'000'000),
            0);
}

TEST_F(BudgetTest, MemoryIsHeldForEachRunAndForAll) {
  const auto job = StartJob(0);
  const Words attach = {"attach", job->id(), "-o", Recording()};
  StartDaemon("[budget]\nmemory = 9MB");
  EXPECT_THAT(Call(0, attach, 1), HasSubstr("raise memory under [budget]"));
  EXPECT_EQ(ReportOf(Recording()).end().reason(), v1::RunEnd::REASON_OVER_BUDGET);
  StartDaemon("[daemon]\nmemory = 10MB");
  EXPECT_THAT(Call(0, attach, 1), HasSubstr("no room under its ceiling"));
  StartDaemon();
  Call(0, {"attach", job->id(), "--background"});
  WriteConfig("[daemon]\nmemory = 5MB");
  daemon_->Signal(SIGHUP);
  EXPECT_TRUE(daemon_->Says("this was the largest run"));
}

TEST_F(BudgetTest, EveryRunReportsItsOwnCost) {
  const v1::Cost cost =
      Run({"--step", "train_step"}, {Workload("native_steps"), "20"}).summary().cost();
  EXPECT_GT(cost.profiler_cpu_ns(), 0);
  EXPECT_GT(cost.target_overhead_ns(), 0);
  EXPECT_NEAR(cost.target_cpu_ns(), 20 * 18e6, 10 * 18e6);
  EXPECT_GT(cost.peak_memory_bytes(), 8 << 20);
  EXPECT_THAT(errors_, HasSubstr("Profiler's cost: "));
}

TEST_F(BudgetTest, ManyAttachmentsLeaveTheDaemonLevel) {
  StartDaemon();
  const Process python({"/usr/bin/python3", Workload("python_steps.py"), "1000000"});
  ASSERT_TRUE(python.Says("index"));
  const Process sleeper({"sleep", "1000"});
  // While another run lasts the BPF programs stay, and otherwise each cycle has new ones.
  const auto cycles = [&](int first, int last, bool beside_another) {
    if (beside_another) Call(0, {"attach", sleeper.id(), "--background", "-o", "/dev/null"});
    // A detach mostly waits for the kernel, so a few go on while the next ones attach.
    std::deque<std::pair<std::unique_ptr<Process>, std::unique_ptr<Process>>> detaching;
    const auto finish_down_to = [&](size_t count) {
      for (; detaching.size() > count; detaching.pop_front()) {
        const auto& [job, detach] = detaching.front();
        EXPECT_EQ(detach->Wait(), job == nullptr ? 1 : 0) << detach->err();
      }
    };
    for (int i = first; i < last && !HasFailure(); ++i) {
      const std::string name = "job" + std::to_string(i);
      auto job = i % 5 == 0 ? nullptr : StartJob(kUser, {}, name);
      fs::remove(Path(name));
      const std::string pid = job == nullptr ? python.id() : job->id();
      Call(job == nullptr ? 0 : kUser,
           {"attach", pid, "--step", job == nullptr ? "nothing" : "train_step", "--background"});
      detaching.emplace_back(
          std::move(job),
          std::make_unique<Process>(Words{Cli(), "detach", pid, "--socket", Path("socket")}));
      finish_down_to(beside_another ? 3 : 0);
    }
    finish_down_to(0);
    if (beside_another) Call(0, {"detach", sleeper.id()});
  };
  const size_t idle_threads = ListThreads(daemon_->pid()).size();
  const auto settled = [&] {
    Level level;
    EXPECT_TRUE(Eventually([&] {
      Call(0, {"doctor"});  // It waits for programs that are being loaded for the next attachment.
      Eventually([&] { return ListThreads(daemon_->pid()).size() == idle_threads; });
      const Level earlier = std::exchange(level, DaemonsLevel());
      return level.descriptors == earlier.descriptors;
    }));
    EXPECT_EQ(ListThreads(daemon_->pid()).size(), idle_threads);
    return level;
  };
  cycles(0, 10, false);
  cycles(10, 30, true);
  const Level before = settled();
  const int count = IsFullRun() ? 500 : 60;
  cycles(30, 30 + count / 10, false);
  cycles(30 + count / 10, count, true);
  const Level after = settled();
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_EQ(after.mappings, before.mappings);
  EXPECT_LT(after.memory_kb - before.memory_kb, 4000);
  std::cout << "Anonymous memory after 30 and " << count << " cycles: " << before.memory_kb
            << " and " << after.memory_kb << " kB; descriptors: " << after.descriptors.size()
            << "\n";
}

}  // namespace
}  // namespace stepscope
