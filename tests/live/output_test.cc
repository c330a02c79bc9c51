// What -o does to the file that was there, and how long a job waits for stepscope.
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/live/service_test.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class OutputTest : public ServiceTest {
 protected:
  int RunTo(const std::string& file, const Words& arguments, const Words& wrapper = {}) {
    Process run(wrapper + Words{Cli(), "run", "-o", file} + arguments, options_);
    const int exit_code = run.Wait();
    errors_ = run.err();
    return exit_code;
  }
  static int ModeOf(const std::string& path) {
    return static_cast<int>(fs::status(path).permissions());
  }
};

TEST_F(OutputTest, TheOldFileSurvivesARunThatFailsAndTheNewOneIsKeptBesideIt) {
  std::ofstream(Recording()) << "precious";
  EXPECT_EQ(RunTo(Recording(), {"--step", "trian_step", "--", Workload("native_steps"), "5"}), 1);
  EXPECT_EQ(RunTo(Recording(), {"--", "python3", Path("missing.py")}), 2);
  EXPECT_THAT(errors_, HasSubstr(Recording() + ".failed.2"));
  EXPECT_EQ(ReportOf(Recording() + ".failed.2").run().command(0), "python3");
  // Writes fail as on a full disk.
  EXPECT_EQ(RunTo(Recording(), {"--", "sleep", "1"}, {"prlimit", "--fsize=400"}), 1);
  EXPECT_EQ(*ReadFile(Recording()), "precious");

  EXPECT_EQ(RunTo(Recording(), {"--", "true"}), 0);
  EXPECT_EQ(ReportOf(Recording()).run().command(0), "true");
  EXPECT_FALSE(fs::exists(Recording() + ".partial"));
}

TEST_F(OutputTest, AKilledRunLosesNeitherFile) {
  std::ofstream(Recording()) << "precious";
  Process run({Cli(), "run", "--step", "train_step", "-o", Recording(), "--",
               Workload("native_steps"), "100"});
  ASSERT_TRUE(run.Says("\"index\":80"));
  run.Signal(SIGKILL);
  ASSERT_TRUE(run.Says("\"index\":99"));
  EXPECT_EQ(*ReadFile(Recording()), "precious");
  EXPECT_EQ(RunTo(Recording(), {"--", "true"}), 0);
  EXPECT_GT(ReportOf(Recording() + ".failed").steps_size(), 0);
}

TEST_F(OutputTest, ARecordingIsPrivateUnlessTheFileThatItReplacesWasNot) {
  RunTo(Recording(), {"--", "true"});
  EXPECT_EQ(ModeOf(Recording()), 0600);
  for (const int mode : {0644, 0640, 0600}) {
    fs::permissions(Recording(), fs::perms(mode));
    RunTo(Recording(), {"--", "true"});
    EXPECT_EQ(ModeOf(Recording()), mode);
  }
  Tool({Cli(), "export", Recording(), "--format", "pprof", "-o", Path("profile")});
  EXPECT_EQ(ModeOf(Path("profile")), 0600);

  options_.environment = {"SUDO_UID=61001", "SUDO_GID=61001"};
  RunTo(Path("by-sudo"), {"--", "true"});
  Tool(As(kUser, {Public(Cli()), "report", Path("by-sudo")}));
}

TEST_F(OutputTest, AnotherUsersPipeInASharedFolderIsRefused) {
  fs::permissions(Path(""), fs::perms(01777));
  Tool({"mkfifo", "-m666", Path("pipe")});
  Tool({"chown", "61001", Path("pipe")});
  Process reader(As(kUser, {"cat", Path("pipe")}));
  EXPECT_EQ(RunTo(Path("pipe"), {"--", "true"}), 1);
  EXPECT_THAT(errors_, HasSubstr("another user's"));
  reader.Wait();
  EXPECT_EQ(reader.out(), "");
}

TEST_F(OutputTest, AnExportSparesTheOldFileIfItsRecordingIsCutOrItIsAppended) {
  RunTo(Recording(), {"--step", "train_step", "--", Workload("native_steps"), "80"});
  std::ofstream(Path("stacks")) << "precious\n";
  Tool({"sh", "-c", R"("$0" export "$1" --format folded -o /dev/stdout >>"$2")", Cli(), Recording(),
        Path("stacks")});
  const std::string before = *ReadFile(Path("stacks"));
  EXPECT_THAT(before, testing::AllOf(testing::StartsWith("precious"), HasSubstr("backward")));
  fs::resize_file(Recording(), fs::file_size(Recording()) - 9);
  Process cut({Cli(), "export", Recording(), "--format", "folded", "-o", Path("stacks")});
  EXPECT_EQ(cut.Wait(), 1);
  EXPECT_EQ(*ReadFile(Path("stacks")), before);
  EXPECT_THAT(*ReadFile(Path("stacks.failed")), HasSubstr("backward"));
}

TEST_F(OutputTest, ASecondWriterIsRefused) {
  for (const char* which : {"a new file", "an old file"}) {
    Process first({Cli(), "run", "-o", Recording(), "--", "sh", "-c", "echo ready; read line"});
    ASSERT_TRUE(first.Says("ready"));
    EXPECT_EQ(RunTo(Recording(), {"--", "true"}), 1) << which;
    EXPECT_THAT(errors_, HasSubstr("another stepscope is writing"));
    EXPECT_EQ(first.Wait("\n"), 0);
    EXPECT_EQ(ReportOf(Recording()).run().command(0), "sh");
  }
}

TEST_F(OutputTest, ABackgroundRunKeepsTheOldFileAndHoldsItsOwn) {
  StartDaemon("[daemon]\nenvironment = no");
  const auto job = StartJob(0);
  std::ofstream(Recording()) << "precious";
  Call(0, {"attach", job->id(), "--background", "-o", Recording()});
  EXPECT_EQ(*ReadFile(Recording() + ".old"), "precious");
  EXPECT_EQ(RunTo(Recording(), {"--", "true"}), 1);
  Call(0, {"detach", job->id()});
  EXPECT_EQ(RunTo(Recording(), {"--", "true"}), 0);
}

TEST_F(OutputTest, APipeThatNoOneReadsHoldsUpNeitherTheJobNorTheEnd) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  EXPECT_EQ(RunTo(Path("pipe"), {"--", "true"}), 1);
  EXPECT_THAT(errors_, HasSubstr("nothing reads"));

  const UniqueFd reader(open(Path("pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  ASSERT_GT(fcntl(reader.get(), F_SETPIPE_SZ, 4096), 0);
  Process run({Cli(), "run", "-o", Path("pipe"), "--", Workload("native_steps"), "150"});
  EXPECT_EQ(run.Wait(), 1);
  EXPECT_THAT(run.out(), HasSubstr("\"index\":149"));
  EXPECT_THAT(run.err(), HasSubstr("its reader has stalled"));
}

class StoppedDaemonTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    if (!IsSkipped()) StartDaemon("[daemon]\nenvironment = no");
  }
  Words RunCommand(const std::string& script) {
    return {Cli(), "run", "--socket", Path("socket"), "-o", Recording(), "--", "sh", "-c", script};
  }
};

TEST_F(StoppedDaemonTest, AJobStartsWithoutItAndIsNotAttachedLater) {
  daemon_->Signal(SIGSTOP);
  Process run(RunCommand("echo started; read line; exit 7"));
  ASSERT_TRUE(run.Says("started"));
  EXPECT_THAT(run.err(), HasSubstr("no profile"));
  daemon_->Signal(SIGCONT);
  EXPECT_THAT(Call(0, {"list"}), HasSubstr("Nothing is attached"));
  EXPECT_EQ(run.Wait("\n"), 7);
}

TEST_F(StoppedDaemonTest, RunReturnsAfterItsJobAndPassesOnSignals) {
  for (const int signal : {0, SIGINT, SIGTERM}) {
    Process run(RunCommand("echo started; read line; exit 7"));
    ASSERT_TRUE(run.Says("started"));
    daemon_->Signal(SIGSTOP);
    run.Signal(signal);
    if (signal != 0) ASSERT_TRUE(run.Says("daemon"));
    EXPECT_EQ(run.Wait(), signal == 0 ? 7 : 128 + signal);
    daemon_->Signal(SIGCONT);
    ASSERT_TRUE(
        Eventually([&] { return absl::StrContains(Call(0, {"list"}), "Nothing is attached"); }));
  }
}

TEST_F(StoppedDaemonTest, EveryOtherCommandGivesUp) {
  const auto job = StartJob(0);
  Process attached({Cli(), "attach", job->id(), "--socket", Path("socket"), "-o", Recording()});
  const std::string run = RunOf(*job);
  daemon_->Signal(SIGSTOP);
  attached.Signal(SIGINT);
  std::vector<std::unique_ptr<Process>> commands;
  for (const Words& words : std::vector<Words>{{"list"},
                                               {"doctor"},
                                               {"attach", job->id()},
                                               {"detach", job->id()},
                                               {"fetch", run, "-o", Path("copy")}})
    commands.push_back(
        std::make_unique<Process>(Words{Cli()} + words + Words{"--socket", Path("socket")}));
  for (const auto& command : commands) {
    EXPECT_EQ(command->Wait(), 1);
    EXPECT_THAT(command->err(), HasSubstr("daemon"));
  }
  EXPECT_EQ(attached.Wait(), 1);
}

}  // namespace
}  // namespace stepscope
