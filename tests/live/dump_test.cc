// stepscope dump, and processes by name.
#include <algorithm>
#include <csignal>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "collector/process/procfs.h"
#include "proto/dump.pb.h"
#include "tests/live/python_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Innermost first, as "read;read_pipe:16;".
std::string PathOfDumped(const google::protobuf::RepeatedPtrField<v1::Dump::Frame>& stack) {
  std::string path;
  for (const v1::Dump::Frame& frame : stack) {
    absl::StrAppend(&path, frame.function(),
                    frame.kind() == v1::FUNCTION_KIND_PYTHON ? absl::StrCat(":", frame.line()) : "",
                    ";");
  }
  return path;
}

v1::Dump::ThreadGroup GroupOfThread(const v1::Dump& dump, const std::string& python_name) {
  for (const v1::Dump::ThreadGroup& group : dump.thread_groups()) {
    if (std::ranges::count(group.threads(), python_name, &v1::Dump::Thread::python_name) > 0)
      return group;
  }
  ADD_FAILURE() << "no thread " << python_name << " in " << dump.DebugString().substr(0, 3000);
  v1::Dump::ThreadGroup none;
  none.add_threads();
  return none;
}

v1::Dump DumpOf(const Process& job) {
  Process cli({Cli(), "dump", job.id(), "--json"});
  EXPECT_EQ(cli.Wait(), 0) << cli.err();
  return FromJson<v1::Dump>(cli.out());
}

class EachPythonsDumpTest : public EachPythonTest {
 protected:
  static std::string At(const std::string& function, const std::string& mark) {
    return absl::StrCat(function, ":", LineOf(mark, Workload("standing.py")), ";");
  }
};
ON_PYTHONS(EachPythonsDumpTest, OneOfEach(Pythons(IsReadable)));

TEST_P(EachPythonsDumpTest, ItHasEveryThreadTaskAndChild) {
  const Process job({GetParam().path, Workload("standing.py")});
  ASSERT_TRUE(job.Says("ready"));
  const std::vector<int64_t> children = NumbersAfter("child", job.out());
  const v1::Dump dump = DumpOf(job);

  std::map<int64_t, v1::Dump::Process::State> states;
  for (const v1::Dump::Process& process : dump.processes()) states[process.pid()] = process.state();
  EXPECT_THAT(states, testing::UnorderedElementsAre(
                          testing::Pair(job.pid(), v1::Dump::Process::STATE_LIVE),
                          testing::Pair(children.at(0), v1::Dump::Process::STATE_ZOMBIE),
                          testing::Pair(children.at(1), v1::Dump::Process::STATE_LIVE)));
  EXPECT_EQ(dump.processes(0).gil_holder_tid(), 0);

  const v1::Dump::ThreadGroup waiters = GroupOfThread(dump, "waiter-7");
  EXPECT_EQ(waiters.threads_size(), 12);
  EXPECT_EQ(waiters.threads(0).reason(), v1::REASON_LOCK);
  EXPECT_THAT(PathOfDumped(waiters.stack()), HasSubstr(At("wait_for_lock", "lock")));

  const v1::Dump::ThreadGroup reader = GroupOfThread(dump, "reader \x1b[2J");
  EXPECT_EQ(reader.threads(0).reason(), v1::REASON_PIPE);
  EXPECT_THAT(reader.threads(0).holders(), testing::Contains(children[1]));
  EXPECT_THAT(PathOfDumped(reader.stack()), ContainsRegex("read;.*" + At("read_pipe", "pipe")));

  const auto fetchers =
      std::ranges::max_element(dump.task_groups(), {}, &v1::Dump::TaskGroup::task_count);
  ASSERT_NE(fetchers, dump.task_groups().end());
  EXPECT_EQ(fetchers->task_count(), 20);
  EXPECT_THAT(fetchers->names(), testing::Contains("fetcher-19"));
  EXPECT_THAT(PathOfDumped(fetchers->stack()), HasSubstr(At("wait_for_event", "event") + "fetch:"));
}

TEST_P(EachPythonsDumpTest, OfTwoRunningThreadsTheOneInPythonHasTheGil) {
  const Process job({GetParam().path, Workload("standing.py"), "compute", "compress"});
  ASSERT_TRUE(job.Says("ready"));
  // Once in each 16 MB the other one takes the GIL for a moment.
  int held = 0, compressing = 0;
  for (int round = 0; round < 5; ++round) {
    const v1::Dump dump = DumpOf(job);
    const v1::Dump::ThreadGroup compute = GroupOfThread(dump, "compute");
    EXPECT_THAT(PathOfDumped(compute.stack()), HasSubstr("compute:"));
    held += compute.threads(0).holds_gil() ? 1 : 0;
    compressing +=
        absl::StrContains(PathOfDumped(GroupOfThread(dump, "compress").stack()), "compress:") ? 1
                                                                                              : 0;
  }
  EXPECT_THAT(held, GetParam().free_threaded ? testing::Matcher<int>(0) : testing::Ge(3));
  EXPECT_EQ(compressing, 5);
}

class DumpTest : public ServiceTest {};

TEST_F(DumpTest, AUserGetsItAloneAndThroughTheDaemonAndNamesStayText) {
  const Process job(As(kUser, {kDebianPython, Public(Workload("standing.py"))}));
  ASSERT_TRUE(job.Says("ready"));
  const auto expected = testing::AllOf(
      HasSubstr("\"waiter-0\""), HasSubstr("and 4 more threads"), HasSubstr("a zombie"),
      HasSubstr("wait_for_event (standing.py:"), Not(HasSubstr("\x1b")));
  StartDaemon();
  EXPECT_THAT(Call(kUser, {"dump", job.id()}), expected);
  EXPECT_THAT(Call(kOtherUser, {"dump", job.id()}, 1), Not(HasSubstr("waiter")));
  Process other(As(kOtherUser, {Public(Cli()), "dump", job.id()}));
  EXPECT_EQ(other.Wait(), 1);
  EXPECT_THAT(other.err(), HasSubstr("no permission"));
  if (ReadSysctl("kernel/yama/ptrace_scope") > 0) return;
  Process alone(As(kUser, {Public(Cli()), "dump", job.id()}));
  EXPECT_EQ(alone.Wait(), 0) << alone.err();
  EXPECT_THAT(alone.out(), expected);
}

// A thread that is stopped for a moment leaves its wait, which the kernel counts as a switch.
TEST_F(DumpTest, NoThreadIsWoken) {
  const Process job({kDebianPython, Workload("standing.py")});
  ASSERT_TRUE(job.Says("ready"));
  const auto switches = [&] {
    int64_t sum = 0;
    for (const int tid : ListThreads(job.pid()))
      sum += ProcStatus(tid).Numbers("voluntary_ctxt_switches").at(0);
    return sum;
  };
  ASSERT_TRUE(Eventually([&] {
    return GroupOfThread(DumpOf(job), "MainThread").threads(0).reason() == v1::REASON_PIPE;
  }));
  const int64_t before = switches();
  for (int round = 0; round < 10; ++round) DumpOf(job);
  EXPECT_EQ(switches(), before);
}

TEST_F(DumpTest, ARunningNativeThreadHasItsStack) {
  const auto job = StartJob(0);
  std::set<std::string> paths;
  for (int round = 0; round < 20; ++round)
    paths.insert(PathOfDumped(DumpOf(*job).thread_groups(0).stack()));
  EXPECT_THAT(paths, testing::Contains(ContainsRegex(
                         "burn\\(int\\);(for|back)ward\\(\\);train_step\\(int\\);main;")));
}

TEST_F(DumpTest, ACutStackSaysSoAndAHugeTreeIsHeldToALimit) {
  const Process job({kDebianPython, "-u", "-c", R"py(
import sys, threading, time
sys.setrecursionlimit(9000)
for index in range(60):
    name = "f" * 1000 + str(index)
    exec(compile(f"def {name}(n): {name}(n - 1) if n else time.sleep(600)", "g" * 1000, "exec"))
    threading.Thread(target=globals()[name], args=[1100], daemon=True).start()
time.sleep(0.5)
print("ready")
input())py"});
  ASSERT_TRUE(job.Says("ready"));
  StartDaemon();
  EXPECT_THAT(Call(0, {"dump", job.id()}),
              testing::AllOf(HasSubstr("[cut: too many Python frames]"),
                             HasSubstr("too large to dump whole")));
  EXPECT_LT(ProcStatus(daemon_->pid()).Numbers("VmHWM").at(0), 250'000);
}

TEST_F(DumpTest, ANameFindsOneTreeOrListsThem) {
  const std::string name = absl::StrCat("job-", getpid());
  const std::string program = Public(Workload("native_steps"), name);
  const auto said = [](const Words& arguments, int expected_exit) {
    Process cli(Words{Cli()} + arguments);
    EXPECT_EQ(cli.Wait(), expected_exit) << cli.err();
    return cli.out() + cli.err();
  };
  EXPECT_THAT(said({"dump", name}, 1), HasSubstr("no process has the word"));
  // The child matches too, and is in its parent's tree.
  const Process parent({"timeout", "600", "setpriv", "--pdeathsig", "KILL", program, "100000"});
  ASSERT_TRUE(parent.Says("index"));
  EXPECT_THAT(said({"dump", name}, 0), testing::StartsWith("Process " + parent.id() + ":"));
  EXPECT_THAT(said({"attach", name, "--duration", "1s"}, 0), HasSubstr("backward"));
  const Process second({program, "100000"});
  ASSERT_TRUE(second.Says("index"));
  EXPECT_THAT(
      said({"attach", name}, 2),
      testing::AllOf(HasSubstr("2 process trees"), HasSubstr(parent.id()), HasSubstr(second.id())));
  EXPECT_THAT(said({"dump", "-p", second.id()}, 0),
              testing::StartsWith("Process " + second.id() + ":"));
  EXPECT_THAT(said({"record", "--pid", second.id()}, 2),
              testing::AllOf(HasSubstr("stepscope attach"), HasSubstr("stepscope run")));
}

}  // namespace

}  // namespace stepscope
