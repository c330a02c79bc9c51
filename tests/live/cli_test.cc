#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/live/live_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

class CliTest : public LiveTest {
 protected:
  void ExpectRefusal(const Words& arguments, const std::string& part) {
    Process cli(Words{Cli()} + arguments, options_);
    EXPECT_GT(cli.Wait(), 0) << part;
    EXPECT_THAT(cli.err(), HasSubstr(part));
    EXPECT_THAT(cli.err(), testing::MatchesRegex("[^\n]*; [^\n]*\n")) << "one line, with a remedy";
    output_ = cli.out();
  }
};

TEST_F(CliTest, BadInputGetsOneLineAndLosesNothing) {
  std::ofstream(Recording()) << "precious";
  const Words run = {"run", "-o", Recording()};
  const Words command = {"--", "echo", "ran"};
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"attach", "4194999", "-o", Recording()}, "no process 4194999"},
      {{"attach", "0"}, "not a PID"},
      {{"attach", Path("no-such-job")}, "no process has the word"},
      {{"attach"}, "PID is missing"},
      {{"atach", "1"}, "did you mean attach"},
      {run + Words{"--hz", "0"} + command, "from 1 to"},
      {run + Words{"--duration", "10"} + command, "with its unit"},
      {run + Words{"--steps", "f"} + command, "did you mean --step"},
      {run + Words{"--step", "a.cc:3"} + command, "use --loop"},
      {run + Words{"--event", "cpu-clok"} + command, "did you mean cpu-clock"},
      {run + Words{"--socket", Path("none")} + command, "no daemon listens"},
      {run + Words{"--", "no-such-command"}, "no command"},
      {Words{"run", "-o", Path("no/folder")} + command, "cannot write"},
      {run + Words{"--", "cat", Recording()}, "which the command uses"},
      {{"report", Recording()}, "not a stepscope recording"},
      {{"report", Path("none")}, "cannot read"},
      {{"export", Recording(), "--format", "png"}, "give folded"},
  };
  for (const auto& [arguments, part] : cases) {
    ExpectRefusal(arguments, part);
    EXPECT_EQ(output_, "") << part;
  }
  EXPECT_EQ(*ReadFile(Recording()), "precious");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(Path("")), {}), 1);
}

TEST_F(CliTest, AFunctionThatNeverAppearsIsAnErrorAtTheEnd) {
  const Words command = {"--", Workload("shapes"), "inlined"};
  ExpectRefusal(Words{"run", "--step", "HasInlnied"} + command, "did you mean shapes::HasInlined");
  ExpectRefusal(Words{"run", "--step", "AlwaysInlined"} + command,
                "inlined it into shapes::HasInlined");
  ExpectRefusal(Words{"run", "--loop", "shapes.cc:1"} + command, "no loaded code has a statement");
}

TEST_F(CliTest, ACutRecordingGivesWhatItHasAndSaysSo) {
  Run({"--step", "train_step"}, {Workload("native_steps"), "60"});
  std::filesystem::resize_file(Recording(), std::filesystem::file_size(Recording()) - 9);
  ExpectRefusal({"report", Recording(), "--json"}, "is cut");
  EXPECT_GT(FromJson<v1::Report>(output_).steps_size(), 0);
}

TEST_F(CliTest, RunPassesOnStdioAndTheExitStatus) {
  Process run({Cli(), "run", "--job", "j", "-o", Recording(), "--", "sh", "-c",
               "cat; ls /proc/$$/fd; echo oops >&2; exit 42"},
              {.environment = {"RANK=3"}});
  EXPECT_EQ(run.Wait("in\n"), 42);
  Process direct({"sh", "-c", "cat; ls /proc/$$/fd"});
  direct.Wait("in\n");
  EXPECT_EQ(run.out(), direct.out()) << "the command has no descriptor of the profiler's";
  EXPECT_THAT(run.err(), testing::StartsWith("oops\n"));
  const v1::Run info = ReportOf(Recording()).run();
  EXPECT_EQ(info.job(), "j");
  EXPECT_EQ(info.rank(), 3);
}

TEST_F(CliTest, RunPassesOnSignalsEvenAfterItsDuration) {
  Process run({Cli(), "run", "--duration", "10ms", "--", "sh", "-c",
               "trap 'exit 5' TERM; sleep 0.5; echo ready; while :; do sleep 0.05; done"});
  ASSERT_TRUE(run.Says("ready"));
  run.Signal(SIGTERM);
  EXPECT_EQ(run.Wait(), 5);
}

TEST_F(CliTest, ASignalToTheWholeGroupReachesTheCommandOnce) {
  Process run({"setsid", Cli(), "run", "--", Workload("shapes"), "signals"});
  ASSERT_TRUE(run.Says("ready"));
  ASSERT_EQ(killpg(run.pid(), SIGUSR1), 0);
  ASSERT_TRUE(run.Says("signal"));
  usleep(300'000);
  EXPECT_EQ(run.Wait(), 0);
  EXPECT_EQ(run.out(), "ready\nsignal\n");
}

TEST_F(CliTest, AFullDiskIsReportedAndTheCommandFinishes) {
  ExpectRefusal({"run", "-o", "/dev/full", "--", "sh", "-c", "sleep 0.3; echo done"},
                "No space left");
  EXPECT_EQ(output_, "done\n");
}

TEST_F(CliTest, ATerminalGetsAProgressLine) {
  Process terminal({"script", "-qec", Cli() + " run -- sleep 1", "/dev/null"},
                   {.environment = {"TERM=xterm"}});
  EXPECT_TRUE(terminal.Says("Add -o FILE"));
  EXPECT_THAT(terminal.out(), HasSubstr("recording 0 s: "));
}

}  // namespace
}  // namespace stepscope
