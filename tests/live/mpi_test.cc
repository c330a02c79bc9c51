// Jobs on Open MPI, whose ranks wait for each other by polling.
#include <unistd.h>

#include <cstdlib>

#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class MpiTest : public FindingsTest {
 protected:
  void SetUp() override {
    FindingsTest::SetUp();
    const char* folder = std::getenv("STEPSCOPE_TEST_MPI");
    if (folder == nullptr || access(folder, X_OK) != 0)
      GTEST_SKIP() << "needs Open MPI; run ./dev pythons";
    const std::string bin = folder;
    mpirun_ = {bin + "/mpirun",
               "--allow-run-as-root",
               "--oversubscribe",
               "--mca",
               "btl",
               "self,sm",
               "--mca",
               "mpi_yield_when_idle",
               "0",
               "-n",
               "2",
               bin + "/python3",
               Workload("mpi_ranks.py")};
  }

  Words mpirun_;
};

TEST_F(MpiTest, TheRankThatTurnsSlowIsNamedAlthoughAllUseTheCpu) {
  Process cli(Words{Cli(), "run", "-o", Recording(), "--"} + mpirun_ + Words{"400", "300"});
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
  const v1::Report report = ReportOf(Recording());
  EXPECT_NE(report.run().job(), "");
  ASSERT_GE(report.findings_size(), 1);
  // A step next to the change can be as slow by the host's doing.
  EXPECT_THAT(
      report.findings(0).text(),
      AllOf(ContainsRegex("^From step (29[89]|30[012]) on, the other ranks wait for rank 1"),
            HasSubstr("refine_mesh")));
}

TEST_F(MpiTest, RanksAreComparedWithoutALoop) {
  Process cli(Words{Cli(), "run", "--window", "1s", "-o", Recording(), "--"} + mpirun_ +
              Words{"500", "0"});
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
  const v1::Report report = ReportOf(Recording());
  ASSERT_GE(report.findings_size(), 1);
  const v1::Finding& finding = report.findings(0);
  EXPECT_THAT(finding.text(),
              ContainsRegex("^The other ranks wait for rank 1, .* of each second.*refine_mesh"));
  EXPECT_NEAR(finding.extra_ns(), 667e6, 150e6) << "it takes 20 of each 30 ms";
  EXPECT_EQ(finding.step_indexes_size(), 0);
}

TEST_F(MpiTest, AWrappersNextCommandIsNoRestart) {
  mpirun_.insert(mpirun_.end() - 2, {"/bin/sh", "-c", R"("$@"; /bin/sleep 4; true)", "sh"});
  for (const Words& options : {Words{}, Words{"--window", "1s"}}) {
    Process cli(Words{Cli(), "run", "-o", Recording()} + options + Words{"--"} + mpirun_ +
                Words{options.empty() ? "100" : "400", "0"});
    ASSERT_EQ(cli.Wait(), 0) << cli.err();
    EXPECT_THAT(ReportOf(Recording()).findings(),
                testing::Contains(testing::Property(&v1::Finding::text,
                                                    ContainsRegex("wait for rank 1.*refine_mesh"))))
        << cli.err();
  }
}

TEST_F(MpiTest, RanksThatWaitForEachOthersMessagesAreStuck) {
  Process job(mpirun_ + Words{"10", "10", "hang"});
  ASSERT_TRUE(job.Says("hangs")) << job.err();
  Process cli({Cli(), "attach", job.id(), "--duration", "5s", "-o", Recording()});
  ASSERT_EQ(cli.Wait(), 0) << cli.err();
  job.Signal(SIGTERM);
  job.Wait();
  const v1::Report report = ReportOf(Recording());
  ASSERT_GE(report.findings_size(), 1);
  EXPECT_EQ(report.findings(0).kind(), v1::Finding::KIND_STUCK);
  EXPECT_THAT(report.findings(0).text(), HasSubstr("spinning in main (mpi_ranks.py:32)"));
}

}  // namespace
}  // namespace stepscope
