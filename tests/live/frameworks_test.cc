#include <algorithm>
#include <csignal>
#include <filesystem>
#include <list>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tests/live/findings_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

std::string JobFile(const std::string& name) { return Built("tests/jobs/" + name); }

// The jobs of tests/jobs, on real frameworks and with no options.
class FrameworksTest : public ServiceTest {
 protected:
  void SetUp() override {
    ServiceTest::SetUp();
    if (FrameworksPython().empty()) GTEST_SKIP() << "needs the frameworks; run ./dev pythons";
    options_.environment = {"PYTHONDONTWRITEBYTECODE=1"};
  }

  // check.py holds the count of steps, and each finding, against the job's own record.
  void Check(const Words& arguments) {
    Process check(Words{FrameworksPython(), JobFile("check.py"), "--bin",
                        std::filesystem::path(Cli()).parent_path()} +
                      arguments,
                  options_);
    EXPECT_EQ(check.Wait(), 0) << check.out() << check.err();
  }
};

TEST_F(FrameworksTest, JobsHaveTrueStepsAndTheirCauseAndNoFalseFinding) {
  Check({"array_copies", "epoch_workers", "between_epochs", "many_functions", "named_like_waits",
         "gunicorn_recycle", "asyncio_workers", "gevent_jobs", "growing_memory"});
}

TEST_F(FrameworksTest, ASteadyJobIsSteadyThroughADaemon) {
  StartDaemon();
  Check({"--socket", Path("socket"), "--keep", Path(""), "steady_torch"});
  const v1::Report report = ReportOf(Path("steady_torch.steps"));
  for (const v1::Finding& finding : report.findings()) {
    EXPECT_NE(finding.kind(), v1::Finding::KIND_MEMORY_GROWTH) << finding.text();
    EXPECT_NE(finding.kind(), v1::Finding::KIND_COPY_ON_WRITE) << finding.text();
  }
}

TEST_F(FrameworksTest, RanksThatLightningStartsItselfAreCompared) {
  options_.environment.emplace_back("GLOO_SOCKET_IFNAME=lo");
  const v1::Report report = Run({}, {FrameworksPython(), Workload("lightning_ranks.py")});
  EXPECT_NE(report.run().job(), "");
  ASSERT_FALSE(report.findings().empty());
  // A step next to the change can be as slow by the host's doing.
  EXPECT_THAT(
      report.findings(0).text(),
      testing::ContainsRegex(
          "^From step (19[89]|20[012]) on, the other ranks wait for rank 1.*build_features"));
}

TEST_F(FrameworksTest, ABuildGivesItsProcesses) {
  const v1::Report report = Run({}, {JobFile("build.sh")});
  EXPECT_EQ(report.summary().main_series(), "process");
  ASSERT_FALSE(report.findings().empty());
  EXPECT_THAT(report.findings(0).text(), HasSubstr("heavy.cc"));
}

TEST_F(FrameworksTest, TwentyAttachesThroughADaemonGiveOneLoopUnderTheJobsOwnNumbers) {
  StartDaemon();
  const Process job({FrameworksPython(), JobFile("lightning_fit.py"), "1000000"}, options_);
  ASSERT_TRUE(job.Says("index"));
  std::list<Process> load;
  for (int attach = 0; attach < 20; ++attach) {
    while (attach == 10 && load.size() < std::thread::hardware_concurrency())
      load.emplace_back(Words{Workload("load"), "deep", "1000000"});
    Call(0, {"attach", job.id(), "--duration", "2s", "-o", Recording()});
    const v1::Report report = ReportOf(Recording());
    ASSERT_THAT(report.summary().main_series(), HasSubstr("training_epoch_loop.py:")) << attach;
    std::vector<v1::Step> steps = StepsNamed(report, report.summary().main_series());
    std::erase_if(steps, [](const v1::Step& step) {
      return step.began_before_attach() || step.status() != v1::STATUS_OK;
    });
    // Numbers cannot be counted back across passes that ran before the counter was found.
    for (const v1::Gap& gap : report.gaps()) {
      std::erase_if(steps, [&](const v1::Step& step) {
        return gap.cause() == v1::Gap::CAUSE_PASSES_UNKNOWN && !step.has_job_index() &&
               step.start_unix_ns() < gap.start_unix_ns();
      });
    }
    ASSERT_GT(steps.size(), 10) << attach;
    ASSERT_TRUE(steps[0].has_job_index()) << attach;
    // The job prints a step as the next one begins.
    ASSERT_TRUE(job.Says(absl::StrCat("{\"index\":", steps.back().job_index(), ",")));
    const std::vector<TrueStep> truth = TrueStepsIn(job.out());
    for (size_t i = 0; i < steps.size(); ++i) {
      ASSERT_EQ(steps[i].job_index(), steps[0].job_index() + static_cast<int64_t>(i)) << attach;
      // The job reads its clock within each step.
      const int64_t within_ns = truth.at(steps[i].job_index()).start_ns - steps[i].start_unix_ns();
      EXPECT_GE(within_ns, -steps[i].boundary_error_ns()) << attach << " " << i;
      EXPECT_LE(within_ns, steps[i].wall_ns() + steps[i].boundary_error_ns()) << attach << " " << i;
    }
  }
}

struct TrainingJob {
  std::string name;
  size_t steps = 0;
  std::string file;
  std::string header;
};
void PrintTo(const TrainingJob& job, std::ostream* out) { *out << job.name; }

class TrainingTest : public FrameworksTest, public testing::WithParamInterface<TrainingJob> {};
INSTANTIATE_TEST_SUITE_P(
    Of, TrainingTest,
    testing::Values(
        TrainingJob{"steady_torch", 1200, "steady_torch.py", "for images"},
        TrainingJob{"lightning_fit", 200, "/training_epoch_loop.py", "while not self.done"},
        TrainingJob{"transformers_trainer", 200, "transformers/trainer.py", "for update_step"},
        TrainingJob{"hf_checkpoint", 120, "transformers/trainer.py", "for update_step"}),
    testing::PrintToStringParamName());

TEST_P(TrainingTest, StepsAreExactAndAsLongAsTheJobsOwn) {
  const TrainingJob& job = GetParam();
  const v1::Report report = Run({}, {FrameworksPython(), JobFile("heads.py"), job.file, job.header,
                                     JobFile(job.name + ".py")});
  const std::vector<v1::Step> steps = StepsNamed(report, report.summary().main_series());
  ASSERT_EQ(steps.size(), job.steps) << errors_;
  const std::vector<int64_t> heads = NumbersAfter("head", output_);
  std::vector<int64_t> start_errors;
  std::vector<int64_t> length_errors;
  // The first pass has no reading before it, and the last may be left by `break`.
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    EXPECT_EQ(steps[i].job_index(), i);
    if (steps[i].boundary() != v1::BOUNDARY_EXACT) continue;
    start_errors.push_back(std::abs(steps[i].start_unix_ns() - heads.at(i - 1)));
    length_errors.push_back(std::abs(steps[i].wall_ns() - (heads.at(i) - heads.at(i - 1))));
  }
  const auto exact = std::ranges::count(steps, v1::BOUNDARY_EXACT, &v1::Step::boundary);
  ASSERT_GE(exact, 0.95 * job.steps);
  std::ranges::sort(start_errors);
  std::ranges::sort(length_errors);
  EXPECT_LT(length_errors[length_errors.size() / 2], 50 * kMicrosecond);
  // A landmark comes some statements after the head, which take longer on a slower CPU.
  EXPECT_LT(start_errors[start_errors.size() / 2], 200 * kMicrosecond);
  std::cout << exact << " of " << job.steps << " steps are exact. The median error is "
            << start_errors[start_errors.size() / 2] << " ns in the start, and "
            << length_errors[length_errors.size() / 2] << " ns in the length.\n";
}

}  // namespace
}  // namespace stepscope
