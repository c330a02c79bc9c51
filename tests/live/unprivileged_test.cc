// With neither a daemon nor root.
#include <algorithm>
#include <filesystem>

#include "collector/process/procfs.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::HasSubstr;

class UnprivilegedTest : public UsersTest {
 protected:
  void SetUp() override {
    UsersTest::SetUp();
    if (ReadSysctl("kernel/perf_event_paranoid") > 2) GTEST_SKIP() << "users have no perf events";
  }

  v1::Report Profile(const Words& arguments, int expected_exit = 0, const Words& wrapper = {}) {
    Process cli(As(kUser, wrapper + Words{Public(Cli()), arguments[0], "-o", Recording()} +
                              Words(arguments.begin() + 1, arguments.end())));
    EXPECT_EQ(cli.Wait(), expected_exit) << cli.err();
    output_ = cli.out();
    errors_ = cli.err();
    return std::filesystem::exists(Recording()) ? ReportOf(Recording()) : v1::Report();
  }

  // A busy host hides a boundary now and then, when it keeps the profiler from a wait.
  void ExpectStepsNearTheirRecord(const v1::Report& report, int count) {
    EXPECT_NEAR(report.steps_size(), count, 2);
    int matched = 0;
    for (const TrueStep& truth : TrueStepsIn(output_)) {
      matched += std::ranges::any_of(report.steps(), [&](const v1::Step& step) {
        const int64_t error_ns = step.boundary_error_ns() + 2'000'000;
        return std::abs(step.start_unix_ns() - truth.start_ns) < error_ns &&
               std::abs(step.wall_ns() - truth.wall_ns) < error_ns;
      });
    }
    EXPECT_GE(matched, count * 3 / 4);
    EXPECT_EQ(std::ranges::count(report.steps(), v1::BOUNDARY_EXACT, &v1::Step::boundary), 0);
  }
};

TEST_F(UnprivilegedTest, RunGivesSampledStepsCountedTimesAndWhatIsMissing) {
  const v1::Report report = Profile(
      {"run", "--step", "train_step", "--hz", "999", "--", Public(Workload("native_steps")), "40"});
  EXPECT_THAT(errors_,
              testing::MatchesRegex("stepscope: without BPF, which needs root, [^\n]*; to get "
                                    "them, run: sudo [^\n]*\n[^\n]*native_steps 40\n.*"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("step boundaries are sampled")));
  ExpectStepsNearTheirRecord(report, 40);
  double own_cpu_ns = 0;
  for (size_t at = 0; (at = output_.find("\"cpu_ns\":", at)) != std::string::npos;) {
    own_cpu_ns += std::stod(output_.substr(at += 9));
  }
  // Without BPF, what a hypervisor steals from a running thread counts as its CPU time.
  EXPECT_GT(report.threads(0).cpu_ns(), 0.9 * own_cpu_ns);
  EXPECT_LT(report.threads(0).cpu_ns(), 1.5 * own_cpu_ns);
  EXPECT_GT(Folded("cpu", "main;train_step(int);backward()"),
            Folded("cpu", "main;train_step(int);forward()"));
  EXPECT_GT(Folded("wall", "save_checkpoint()"), 3 * 60'000'000);
}

TEST_F(UnprivilegedTest, PythonHasFramesAndSampledSteps) {
  const v1::Report report =
      Profile({"run", "--step", "train_step", "--hz", "499", "--", "/usr/bin/python3",
               Public(Workload("python_steps.py")), "40"});
  ExpectStepsNearTheirRecord(report, 40);
  EXPECT_GT(Folded("cpu", "main;train_step;backward;"), 0);
  EXPECT_GT(Folded("wall", "train_step;save_checkpoint;"), 3 * 60'000'000);
}

TEST_F(UnprivilegedTest, PythonStacksThatChangeDuringTheReadAreCutAndNotMixed) {
  Profile(
      {"run", "--hz", "999", "--", "/usr/bin/python3", Public(Workload("python_load.py")), "2000"});
  EXPECT_LE(Folded("cpu", "path_a;parse_b") + Folded("cpu", "path_b;parse_a"),
            Folded("cpu", "descend") / 500);
  EXPECT_GT(Folded("cpu", "descend"), 0);
}

TEST_F(UnprivilegedTest, ChildrenAreFollowedAndTheExitStatusIsKept) {
  const std::string steps = Public(Workload("native_steps"));
  const v1::Report report = Profile(
      {"run", "--hz", "499", "--", "sh", "-c", steps + " 10 & " + steps + " 10; wait; exit 7"}, 7);
  EXPECT_EQ(report.threads_size(), 3);
  EXPECT_EQ(report.threads(0).exit_status(), 7);
  EXPECT_NEAR(Folded("cpu", "train_step"), 20 * 18e6, 8 * 18e6);
}

TEST_F(UnprivilegedTest, AttachSeesEveryThreadOrNamesTheLimit) {
  const Process job(As(kUser, {Public(Workload("load")), "idle", "300"}));
  ASSERT_TRUE(Eventually([&] { return ListThreads(job.pid()).size() == 301; }));
  const Words attach = {"attach", job.id(), "--duration", "1s"};
  Profile(attach, 1, {"prlimit", "--nofile=64"});
  EXPECT_THAT(errors_, HasSubstr("raise the limit (ulimit -n) to "));
  EXPECT_EQ(Profile(attach, 0, {"prlimit", "--memlock=0"}).threads_size(), 301);
  EXPECT_GT(Folded("cpu", "leaf()"), 0);
  EXPECT_GT(Folded("wall", ";pause"), int64_t{300} * 900'000'000);
}

TEST_F(UnprivilegedTest, AnotherUsersProcessIsRefused) {
  const auto job = StartJob(0);
  Profile({"attach", job->id()}, 1);
  EXPECT_THAT(errors_, HasSubstr("no permission to profile process"));
}

TEST_F(UnprivilegedTest, DoctorSaysWhatIsLackingAndTheFix) {
  Process user(As(kUser, {Public(Cli()), "doctor"}));
  EXPECT_EQ(user.Wait(), 0);
  EXPECT_THAT(user.out(), testing::AllOf(HasSubstr("ok      Perf events"), HasSubstr("limited BPF"),
                                         HasSubstr("Fix: sudo ")));
  Process root({Cli(), "doctor"});
  EXPECT_EQ(root.Wait(), 0);
  EXPECT_THAT(root.out(), testing::AllOf(HasSubstr("ok      BPF"), HasSubstr("ok      Uprobes"),
                                         HasSubstr("ok      Breakpoints")));
}

TEST_F(UnprivilegedTest, TheProgramsLoadWithoutSysAdmin) {
  Process doctor(
      {"setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin", Cli(), "doctor"});
  EXPECT_EQ(doctor.Wait(), 0);
  EXPECT_THAT(doctor.out(), HasSubstr("ok      BPF"));
}

TEST_F(UnprivilegedTest, WithoutUprobesFunctionsAndLinesAreSampled) {
  options_.environment = {"STEPSCOPE_WITHOUT=uprobes"};
  const Words job = {Workload("native_steps"), "30"};
  const v1::Report report = Run({"--step", "train_step", "--hz", "999"}, job);
  ExpectStepsNearTheirRecord(report, 30);
  EXPECT_THAT(report.notices(), Contains(HasSubstr("--step train_step has sampled boundaries")));
  for (const char* place : {"forward", "native_steps.cc:42"}) {
    EXPECT_NEAR(Run({"--loop", place, "--hz", "999"}, job).steps_size(), 30, 1) << place;
  }
}

}  // namespace
}  // namespace stepscope
