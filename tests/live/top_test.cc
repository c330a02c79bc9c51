// stepscope top, in a real terminal and without one.
#include <csignal>
#include <regex>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/live/python_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class TopTest : public ServiceTest {
 protected:
  std::string Tmux(const Words& arguments) {
    Process tmux(Words{"tmux", "-u", "-f", "/dev/null", "-S", Path("tmux")} + arguments);
    EXPECT_EQ(tmux.Wait(), 0) << tmux.err();
    return tmux.out();
  }
  // The screen, once it has the text.
  std::string ScreenWith(const std::string& text) {
    std::string screen;
    EXPECT_TRUE(Eventually([&] {
      return absl::StrContains(screen = Tmux({"capture-pane", "-p"}), text);
    })) << screen;
    return screen;
  }

  const Process job_{{kDebianPython, Workload("python_steps.py"), "100000"}};
};

TEST_F(TopTest, WithoutATerminalItPrintsTheJobsStepsFunctionsAndFindings) {
  ASSERT_TRUE(job_.Says("index"));
  StartDaemon();
  Process top({Cli(), "top", job_.id(), "--socket", Path("socket")});
  ASSERT_TRUE(top.Says("finding: Every 10th step")) << top.out();
  top.Signal(SIGINT);
  EXPECT_EQ(top.Wait(), 0) << top.err();
  const std::string text = top.out();
  EXPECT_THAT(
      text, testing::AllOf(ContainsRegex("wall: [^\n]*load_batch"), ContainsRegex("CPU: backward"),
                           HasSubstr("thread " + job_.id()), testing::Not(HasSubstr("\x1b"))));
  // Steps have the job's own numbers, and so its slow ones end in 9.
  const std::regex line("\nstep (\\d+): ([\\d.]+) ms \\([^\n]*blocked (6\\d|7\\d)\\.\\d ms");
  int slow = 0, right = 0;
  for (std::sregex_iterator step(text.begin(), text.end(), line), end; step != end; ++step, ++slow)
    right += std::stoi((*step)[1]) % 10 == 9 ? 1 : 0;
  EXPECT_GE(slow, 3) << text;
  EXPECT_GT(right, slow * 3 / 4) << text;
}

TEST_F(TopTest, AStoppedJobShowsWhereItStands) {
  ASSERT_TRUE(job_.Says("index"));
  job_.Signal(SIGSTOP);
  const Process top({Cli(), "top", job_.id()});
  EXPECT_TRUE(top.Says("mostly stopped in")) << top.out();
  EXPECT_THAT(top.out(), ContainsRegex("wall: [a-z_]{5,}"));
}

TEST_F(TopTest, ItFitsItsTerminalFollowsItsSizeAndQuits) {
  ASSERT_TRUE(job_.Says("index"));
  Process server({"tmux", "-D", "-u", "-f", "/dev/null", "-S", Path("tmux")});
  ASSERT_TRUE(Eventually([&] { return access(Path("tmux").c_str(), F_OK) == 0; }));
  Tmux({"new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
        "\"$0\" top $1; echo status $?; stty -a; read line", Cli(), job_.id()});
  const auto has_all_parts = testing::AllOf(
      HasSubstr("process " + job_.id()), HasSubstr("Latest: step"), HasSubstr("Every 10th step"),
      HasSubstr("backward (python_steps.py:"), HasSubstr("THREAD"), HasSubstr("q quits"));
  EXPECT_THAT(ScreenWith("Every 10th step"), has_all_parts);
  Tmux({"resize-window", "-x", "200", "-y", "50"});
  EXPECT_THAT(ScreenWith("It is sleeping in save_checkpoint (python_steps.py:"), has_all_parts);
  Tmux({"send-keys", "c"});
  ScreenWith("*OWN CPU");
  Tmux({"send-keys", "q"});
  EXPECT_THAT(ScreenWith(" echo "), testing::AllOf(HasSubstr("status 0"), HasSubstr(" icanon ")));
}

}  // namespace

}  // namespace stepscope
