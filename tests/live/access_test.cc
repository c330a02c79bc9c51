#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "exporter/recording.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class AccessTest : public ServiceTest {
 protected:
  // The test's own copy of the workload, which is setuid to another ordinary user.
  std::string Setuid() {
    std::string path = Public(Workload("native_steps"), "privileged");
    EXPECT_EQ(chown(path.c_str(), kOtherUser, kOtherUser), 0);
    fs::permissions(path, fs::perms(04755));
    return path;
  }
};

TEST_F(AccessTest, AUserGetsExactStepsAndKernelNamesButNoKernelAddress) {
  StartDaemon();
  const auto job = StartJob(kUser);
  Call(kUser, {"attach", job->id(), "--step", "train_step", "--hz", "999", "--duration", "1s", "-o",
               Recording()});
  const v1::Report report = ReportOf(Recording());
  EXPECT_EQ(report.run().owner_uid(), kUser);
  EXPECT_EQ(report.steps().at(1).boundary(), v1::BOUNDARY_EXACT);
  EXPECT_GT(Folded("wall", "do_nanosleep"), 0);
  const UniqueFd file(open(Recording().c_str(), O_RDONLY));
  ASSERT_TRUE(ReadRecording(file.get(), "", [](const v1::Batch& batch) {
                for (const v1::Frame& frame : batch.frames()) EXPECT_EQ(frame.address() >> 63, 0);
                for (const v1::Function& function : batch.functions())
                  EXPECT_THAT(function.name(), Not(HasSubstr("ffff")));
              }).ok());
}

TEST_F(AccessTest, OthersProcessesAndRunsAreOutOfReach) {
  StartDaemon();
  const auto own = StartJob(kUser);
  const auto others = StartJob(kOtherUser);
  const auto roots = StartJob(0);
  for (const Process* job : {others.get(), roots.get()}) {
    EXPECT_THAT(Call(kUser, {"attach", job->id()}, 1), HasSubstr("belongs to another user"));
  }
  const std::string others_run = RunIn(Call(kOtherUser, {"attach", others->id(), "--background"}));
  const std::string roots_run = RunIn(Call(0, {"attach", roots->id(), "--background"}));
  const std::string roots_on_own = RunIn(Call(0, {"attach", own->id(), "--background"}));
  const std::string list = Call(kUser, {"list"});
  EXPECT_THAT(list, testing::AllOf(HasSubstr(roots_on_own), Not(HasSubstr(others_run)),
                                   Not(HasSubstr(roots_run))));
  EXPECT_THAT(Call(kUser, {"detach", others->id()}, 1), HasSubstr("nothing is attached"));
  EXPECT_THAT(Call(kUser, {"detach", own->id()}, 1), HasSubstr("not yours"));
  for (const std::string& run : {others_run, roots_run, roots_on_own}) {
    EXPECT_THAT(Call(kUser, {"fetch", run, "-o", Recording()}, 1), HasSubstr("keeps no recording"));
  }
  Call(kOtherUser, {"detach", others->id()});
  EXPECT_THAT(Call(kUser, {"list"}), Not(HasSubstr(others_run)));
  EXPECT_EQ(Fetch(others_run, kOtherUser).run().pid(), others->pid());
}

TEST_F(AccessTest, ARootWithoutTheCapabilityIsAnOrdinaryUser) {
  StartDaemon();
  const auto job = StartJob(kUser);
  Process cli({"setpriv", "--bounding-set", "-sys_ptrace", Cli(), "attach", job->id(), "--socket",
               Path("socket")});
  EXPECT_EQ(cli.Wait(), 1);
  EXPECT_THAT(cli.err(), HasSubstr("belongs to another user"));
}

TEST_F(AccessTest, ATargetThatExecsASetuidProgramIsLostToItsUserOnly) {
  StartDaemon();
  Process target(As(kUser, {"sh", "-c", "echo ready; read line; exec " + Setuid() + " 40"}));
  ASSERT_TRUE(target.Says("ready"));
  const Words attach = {"attach", target.id(), "--window", "100ms", "--hz", "999", "--background"};
  const std::string users = RunIn(Call(kUser, attach));
  const std::string roots = RunIn(Call(0, attach));
  ASSERT_EQ(target.Wait("\n"), 0);
  ASSERT_TRUE(Eventually([&] { return Fetch(roots).has_end(); }));
  EXPECT_GT(Folded("cpu", "backward"), 0);
  EXPECT_EQ(Fetch(users).end().reason(), v1::RunEnd::REASON_FORBIDDEN);
  EXPECT_EQ(Folded("wall", "train_step"), 0);
}

TEST_F(AccessTest, ChildrenThatCannotBeTracedAreLeftOut) {
  StartDaemon();
  const std::string hide =
      "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); print('hidden', os.getpid(), flush=True); "
      "input()";
  Process hidden(As(kUser, {"/usr/bin/python3", "-c", hide}));
  ASSERT_TRUE(hidden.Says("hidden"));
  EXPECT_THAT(Call(kUser, {"attach", hidden.id()}, 1), HasSubstr("not to be traced"));

  // One is there at the attach, and one comes later.
  const std::string steps = Setuid();
  Process parent(As(kUser, {"sh", "-c", steps + " 100 & read line; " + steps + " 20; wait"}));
  ASSERT_TRUE(parent.Says("index"));
  const std::string run =
      RunIn(Call(kUser, {"attach", parent.id(), "--hz", "999", "--background"}));
  ASSERT_EQ(parent.Wait("\n"), 0);
  ASSERT_TRUE(Eventually([&] { return Fetch(run).has_end(); }));
  EXPECT_THAT(Fetch(run).notices(), Contains(HasSubstr("is left out")));
  EXPECT_EQ(Folded("wall", "train_step") + Folded("wall", "privileged"), 0);
}

TEST_F(AccessTest, ADebugFileIsReadOnlyIfTheUserCouldReadIt) {
  StartDaemon();
  const std::string program = Public(Workload("native_steps"), "stripped");
  ASSERT_EQ(Process({"objcopy", "--only-keep-debug", program, Path("secret")}).Wait(), 0);
  ASSERT_EQ(
      Process({"objcopy", "--strip-all", "--add-gnu-debuglink=" + Path("secret"), program}).Wait(),
      0);
  for (const int mode : {0600, 0644}) {
    fs::permissions(Path("secret"), fs::perms(mode));
    Call(kUser, {"run", "-o", Recording(), "--", program, "5"});
    EXPECT_EQ(Folded("wall", "train_step") > 0, mode == 0644);
  }
}

TEST_F(AccessTest, TheDaemonWritesOnlyWhereTheUserCould) {
  StartDaemon();
  const auto job = StartJob(kUser);
  fs::create_directory(Path("roots"));
  fs::permissions(Path("roots"), fs::perms(0755));
  EXPECT_THAT(Call(kUser, {"attach", job->id(), "-o", Path("roots/file")}, 1),
              HasSubstr("cannot write"));
  EXPECT_THAT(Call(kUser, {"attach", job->id(), "-o", "/dev/zero"}, 1), HasSubstr("no device"));
  const auto asking = StartJob(kUser, {"STEPSCOPE=-o " + Path("roots/file")});
  EXPECT_TRUE(daemon_->Says("opens none for others"));
  EXPECT_TRUE(fs::is_empty(Path("roots")));
}

TEST_F(AccessTest, EachUserHasLimitsOfTheirOwn) {
  StartDaemon("[users]\nmax_attachments = 2\nmax_hz = 300");
  const auto job = StartJob(kUser);
  const auto others = StartJob(kOtherUser);
  const Words attach = {"attach", job->id(), "--hz", "200", "--background"};
  Call(kUser, attach);
  const std::string capped = Call(kUser, attach);
  EXPECT_THAT(capped, HasSubstr("Sampling at 100 Hz and not 200"));
  EXPECT_THAT(Call(kUser, attach, 1), HasSubstr("you have 2 attachments"));
  EXPECT_THAT(Call(kOtherUser, {"attach", others->id(), "--hz", "300", "--background"}),
              Not(HasSubstr("Sampling at")));
  Call(kUser, {"detach", job->id()});
  EXPECT_EQ(Fetch(RunIn(capped)).run().hz(), 100);
  Call(kUser, attach);
}

}  // namespace
}  // namespace stepscope
