// Where a target or an ordinary user can get the daemon to put a uprobe.
#include <unistd.h>

#include <filesystem>

#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::HasSubstr;

class ProbeRightsTest : public ServiceTest {
 protected:
  // The program and its library are root's, as installed ones are.
  void SetUp() override {
    ServiceTest::SetUp();
    if (IsSkipped()) return;
    const Words compile = {"gcc", "-O1", Workload("probed.c"), "-o"};
    Tool(compile + Words{Path("libprobed.so"), "-DLIBRARY", "-shared", "-fPIC"});
    Tool(compile + Words{Path("probed"), Path("libprobed.so")});
    StartDaemon();
  }

  v1::Report RunAs(int uid, const std::string& step, const Words& command, int expected_exit = 0) {
    output_ = Call(uid, Words{"run", "-q", "-o", Recording(), "--step", step, "--"} + command,
                   expected_exit);
    return ReportOf(Recording());
  }
};

TEST_F(ProbeRightsTest, AForgedReturnAddressGetsNoProbe) {
  const v1::Report report = RunAs(0, "forged_step", {Path("probed"), "forge", "30"});
  EXPECT_THAT(output_, HasSubstr("user 0 is clean"));
  EXPECT_EQ(report.steps_size(), 30);
}

TEST_F(ProbeRightsTest, NoProbeOfAUsersIsLiveInASetuidProgram) {
  const std::string setuid = Public(Path("probed"), "setuid");
  ASSERT_EQ(chown(setuid.c_str(), kOtherUser, kOtherUser), 0);
  std::filesystem::permissions(setuid, std::filesystem::perms(04755));
  const v1::Report report =
      RunAs(kUser, "library_step", {Path("probed"), "work", "30", setuid, "work", "1"},
            /*expected_exit=*/1);
  EXPECT_EQ(report.end().reason(), v1::RunEnd::REASON_FORBIDDEN);
  EXPECT_THAT(output_, HasSubstr("user 61002 is clean"));
  EXPECT_THAT(report.notices(), Contains(HasSubstr("--no-new-privs")));
  ASSERT_GT(report.steps_size(), 0);
  EXPECT_EQ(report.steps(0).boundary(), v1::BOUNDARY_SAMPLED);
}

TEST_F(ProbeRightsTest, ALibraryIsProbedForRootItsOwnerAndAJobThatCannotGainPrivileges) {
  const Words job = {Path("probed"), "work", "20"};
  const auto expect_exact = [&](const v1::Report& report) {
    ASSERT_EQ(report.steps_size(), 20) << output_;
    EXPECT_EQ(report.steps(19).boundary(), v1::BOUNDARY_EXACT);
  };
  Process confined(
      As(kUser, Words{"setpriv", "--no-new-privs", Public(Cli()), "run", "--socket", Path("socket"),
                      "-o", Recording(), "--step", "library_step", "--"} +
                    job));
  ASSERT_EQ(confined.Wait(), 0) << confined.err();
  expect_exact(ReportOf(Recording()));
  expect_exact(RunAs(0, "library_step", job));
  ASSERT_EQ(chown(Path("libprobed.so").c_str(), kUser, kUser), 0);
  std::filesystem::remove(Recording());
  expect_exact(RunAs(kUser, "library_step", job));
}

TEST_F(ProbeRightsTest, AUserGetsExactStepsAndFailuresInAnInstalledProgram) {
  const v1::Report report = RunAs(kUser, "train_step", {Public(Workload("native_steps")), "60"});
  EXPECT_EQ(report.steps_size(), 60);
  EXPECT_GT(report.summary().failed_count(), 0);
  EXPECT_THAT(report.steps(),
              testing::Each(testing::Property(&v1::Step::boundary, v1::BOUNDARY_EXACT)));
}

TEST_F(ProbeRightsTest, AUsersDebugFileChoosesNoSiteInRootsProgram) {
  const std::string program = Public(Workload("native_steps"));
  Tool({"objcopy", "--only-keep-debug", program, Path("debug")});
  Tool({"objcopy", "--strip-all", "--add-gnu-debuglink=" + Path("debug"), program});
  for (const int owner : {0, kUser}) {
    ASSERT_EQ(chown(Path("debug").c_str(), owner, owner), 0);
    StartDaemon();
    for (const int caller : {0, kUser}) {
      std::filesystem::remove(Recording());
      EXPECT_EQ(RunAs(caller, "train_step", {program, "20"}).steps().at(3).boundary(),
                owner == 0 ? v1::BOUNDARY_EXACT : v1::BOUNDARY_SAMPLED);
    }
  }
}

TEST_F(LiveTest, AKernelThatCanFreezeGetsNoBpfAndTheDoctorSaysWhy) {
  options_.environment = {"STEPSCOPE_KERNEL=6.1.35"};
  const v1::Report report = Run({"--step", "train_step"}, {Workload("native_steps"), "20"});
  EXPECT_EQ(report.steps().at(3).boundary(), v1::BOUNDARY_SAMPLED);
  EXPECT_GT(Folded("cpu", "backward"), 0);
  Process doctor({Cli(), "doctor"}, options_);
  EXPECT_EQ(doctor.Wait(), 0);
  EXPECT_THAT(doctor.out(), testing::AllOf(HasSubstr("freeze the host"), HasSubstr("6.1.36")));
}

}  // namespace
}  // namespace stepscope
