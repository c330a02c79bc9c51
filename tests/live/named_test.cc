#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tests/live/findings_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Words WithPackage() {
  return {"env", "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + Built("sdk/python")};
}

Words Named(const Words& scenario, const std::string& python = kDebianPython) {
  return WithPackage() + Words{python, Workload("named.py")} + scenario;
}

Words AttributesOf(const v1::Step& step) {
  Words all;
  for (const v1::Attribute& attribute : step.attributes())
    all.push_back(attribute.ShortDebugString());
  return all;
}

uint64_t TotalOf(const v1::Report& report, const std::string& counter) {
  const auto found = std::ranges::find(report.summary().counters(), counter, &v1::Counter::name);
  return found == report.summary().counters().end() ? 0 : found->total();
}

class NamedPythonTest : public EachPythonTest {};
ON_PYTHONS(NamedPythonTest, DebianAndExtremes(Pythons(IsReadable)));

TEST_P(NamedPythonTest, StepsHaveTheirTimesAttributesAndFailures) {
  options_.environment = {"STEPSCOPE_WITHOUT=watchpoints,uprobes"};
  const v1::Report report = Run({}, Named({"basics"}, GetParam().path));
  const std::vector<v1::Step> saves = StepsNamed(report, "save");
  ASSERT_EQ(saves.size(), 20) << errors_;
  for (size_t i = 0; i < saves.size(); ++i) {
    EXPECT_GE(saves[i].wall_ns(), Said("least").at(i));
    EXPECT_LE(saves[i].wall_ns(), Said("most").at(i));
    EXPECT_EQ(saves[i].boundary(), v1::BOUNDARY_EXACT);
  }
  EXPECT_GT(FunctionIn(saves[19], "write_shards").wall_ns(), 29 * kMillisecond);
  EXPECT_THAT(AttributesOf(saves[3]),
              ElementsAre(R"(name: "index" integer: 3)", R"(name: "share" number: 0.5)",
                          R"(name: "full" flag: true)", R"(name: "path" text: "/a b")",
                          R"(name: "huge" text: "1180591620717411303424")",
                          R"(name: "bytes" count: 5000000001)"));
  EXPECT_EQ(StepsNamed(report, "write").at(3).parent().index(), 3);
  EXPECT_EQ(StepsNamed(report, "bare").size(), 20);
  EXPECT_EQ(TotalOf(report, "bytes"), 100'000'000'020);
  EXPECT_EQ(TotalOf(report, "items"), 60);
  EXPECT_EQ(report.summary().failed_count(), 1);
  EXPECT_EQ(report.summary().main_series(), "save");
  const v1::Step failed = StepsNamed(report, "decorated").at(7);
  EXPECT_EQ(failed.exception_type(), "KeyError");
  EXPECT_THAT(failed.exception_message(), HasSubstr("no such shard"));
}

TEST_P(NamedPythonTest, ThePackageWorksWithNoProfiler) {
  Process tests(WithPackage() + Words{GetParam().path, Built("tests/sdk/package_test.py")});
  EXPECT_EQ(tests.Wait(), 0) << tests.err();
}

class NamedTest : public FindingsTest {};

TEST_F(NamedTest, CAndCppMarkStepsToo) {
  const v1::Report report = Run({}, {Workload("named"), "steps"});
  const std::vector<v1::Step> saves = StepsNamed(report, "save");
  ASSERT_EQ(saves.size(), 10) << errors_;
  EXPECT_GE(FunctionIn(saves[9], "Pause").wall_ns(), 19 * kMillisecond);
  EXPECT_THAT(AttributesOf(saves[9]),
              ElementsAre(R"(name: "index" integer: 9)", R"(name: "share" number: 0.5)",
                          R"(name: "path" text: "/a b")", R"(name: "bytes" count: 5000000001)"));
  EXPECT_EQ(StepsNamed(report, "inner").at(0).exception_type(), "std::out_of_range");
  EXPECT_EQ(StepsNamed(report, "inner").at(0).exception_message(), "no such shard");
  EXPECT_EQ(StepsNamed(report, "outer").at(0).status(), v1::STATUS_FAILED);

  // It is over within a millisecond, two processes down, in namespaces that are its parent's.
  const v1::Report brief =
      Run({}, {"sh", "-c", "sh -c '\"$0\"; true' \"$0\"; true", Workload("named_c")});
  ASSERT_EQ(StepsNamed(brief, "from c").size(), 1);
  EXPECT_EQ(StepsNamed(brief, "from c")[0].exception_type(), "ENOSPC");
  EXPECT_EQ(TotalOf(brief, "items"), 2);
}

TEST_F(NamedTest, StepsMayOverlapEndElsewhereAndBeInChildren) {
  const std::vector<v1::Step> requests = StepsNamed(Run({}, Named({"coroutines"})), "request");
  ASSERT_EQ(requests.size(), 3);
  for (const v1::Step& step : requests) {
    EXPECT_GE(step.wall_ns(), step.attributes(0).integer() * 100 * kMillisecond);
    EXPECT_FALSE(step.has_parent());
  }
  const v1::Report report = Run({}, Named({"elsewhere"}));
  EXPECT_EQ(StepsNamed(report, "reading").at(0).status(), v1::STATUS_OK);
  EXPECT_THAT(AttributesOf(StepsNamed(report, "consumer").at(0)),
              ElementsAre(R"(name: "consumed" count: 1)"));
  EXPECT_EQ(StepsNamed(report, "bare").size(), 2);
  EXPECT_EQ(StepsNamed(report, "parent").size(), 1);
}

TEST_F(NamedTest, TooManyNamesAndAttributesLoseNoStep) {
  const v1::Report report = Run({}, Named({"many_names"}));
  EXPECT_GT(report.summary().lost_event_count(), 0);
  EXPECT_EQ(report.summary().step_count(), 100);
  EXPECT_EQ(report.run().series_size(), 32);
  EXPECT_THAT(errors_,
              testing::AllOf(HasSubstr("other named steps"), HasSubstr("over 32 attributes")));
}

TEST_F(NamedTest, AJobInAContainerNoticesAnAttachAndAKilledProfiler) {
  Job job(Words{"unshare", "--pid", "--net", "--ipc", "--fork", "--mount-proc"} +
          Named({"long_step"}));
  ASSERT_TRUE(job->Says("ready")) << job->err();
  Process attach({Cli(), "attach", job->id(), "-o", Recording()});
  ASSERT_TRUE(job->Says("left"));
  v1::Report report;
  ASSERT_TRUE(Eventually([&] {
    if (!std::filesystem::exists(Recording()) || std::filesystem::file_size(Recording()) == 0)
      return false;
    return !StepsNamed(report = ReportOf(Recording()), "long").empty();
  }));
  EXPECT_TRUE(StepsNamed(report, "long")[0].began_before_attach());
  EXPECT_EQ(TotalOf(report, "items"), 7);
  attach.Signal(SIGKILL);
  EXPECT_TRUE(job->Says("alone"));
  EXPECT_EQ(job->Wait(), 0);
}

TEST_F(NamedTest, TheBenchmarkSweepsEachStageAndItsStepsShowWhyOneDoesNotScale) {
  const v1::Report report = Run({}, Named({"sweep"}));
  EXPECT_THAT(output_,
              testing::StartsWith(
                  "before\nrun download 1\nrun download 4\nrun download 8\nrun download 16\n"
                  "run download 32\nresult download 5\nrun parse 1\n"));
  EXPECT_THAT(output_, HasSubstr("result parse 5\nafter\nSTAGE"));
  const std::vector<v1::Step> runs = StepsNamed(report, "parse");
  ASSERT_EQ(runs.size(), 5);
  EXPECT_EQ(runs[1].attributes(0).integer(), 4);
  EXPECT_NEAR(runs[0].attributes(1).number() * static_cast<double>(runs[0].wall_ns()) / kSecond, 64,
              16);
  EXPECT_GT(runs[1].gil_wait_ns(), runs[0].gil_wait_ns());
  EXPECT_EQ(TotalOf(report, "items"), 640);
}

class TorchxTest : public FindingsTest {
 protected:
  void SetUp() override {
    FindingsTest::SetUp();
    const char* path = std::getenv("STEPSCOPE_TEST_TORCHX");
    if (path == nullptr || !std::filesystem::exists(path))
      GTEST_SKIP() << "needs TorchX; run ./dev pythons";
    python_ = path;
  }

  // What TorchX's own reader makes of the export.
  std::string ReadBack() {
    EXPECT_EQ(
        Process({Cli(), "export", Recording(), "--format", "torchx", "-o", Path("events")}).Wait(),
        0);
    Process reader(Named({"torchx_read", Path("events")}, python_));
    EXPECT_EQ(reader.Wait(), 0) << reader.err();
    return reader.out();
  }

  std::string python_;
};

TEST_F(TorchxTest, EventsAreStepsAndAFailedValidationHasItsTime) {
  const v1::Report report = Run({}, Named({"torchx_jobs", Path("logs")}, python_));
  for (const auto& [name, count] :
       {std::pair("run", 2), {"dryrun", 2}, {"schedule", 1}, {"wait", 1}})
    ASSERT_EQ(StepsNamed(report, name).size(), count) << name << errors_;
  const v1::Step failed = StepsNamed(report, "dryrun")[1];
  EXPECT_EQ(failed.status(), v1::STATUS_FAILED);
  EXPECT_EQ(failed.exception_type(), "ValueError");
  EXPECT_EQ(failed.exception_message(), "quota exceeded:\nask for less");
  EXPECT_GE(failed.wall_ns(), Said("validated").at(0));
  EXPECT_GT(FunctionIn(failed, "check_quota").wall_ns(), 150 * kMillisecond);
  EXPECT_LT(failed.cpu_ns(), failed.blocked_ns());
  EXPECT_EQ(StepsNamed(report, "run")[0].status(), v1::STATUS_OK);
  EXPECT_THAT(ReadBack(),
              testing::AllOf(HasSubstr("event schedule local_cwd ok"),
                             HasSubstr(absl::StrCat("event dryrun refusing failed ",
                                                    failed.wall_ns() / kMicrosecond, "\n"))));
}

TEST_F(NamedTest, TheErrorCodeOfANewerTorchxIsExported) {
  Run({}, Named({"torchx_newer_event"}));
  Process exported({Cli(), "export", Recording(), "--format", "torchx"});
  EXPECT_EQ(exported.Wait(), 0);
  EXPECT_THAT(exported.out(), HasSubstr("\"error_code\": 28}"));
}

class ProfiledBlockTest : public LiveTest {
 protected:
  void ExpectToPass(const std::string& scenario, const std::string& python = kDebianPython) {
    const std::string path = std::filesystem::path(Cli()).parent_path().string() + ":/usr/bin";
    Process job(WithPackage() +
                Words{"PATH=" + path, python, Workload("profiled_block.py"), scenario, Path("")});
    EXPECT_EQ(job.Wait(), 0) << job.err();
  }
};

TEST_F(ProfiledBlockTest, ItHasTheStepsOfTheBlockAndNoOthers) { ExpectToPass("steps"); }
TEST_F(ProfiledBlockTest, AnExceptionPassesThroughAndNoChildIsLeft) { ExpectToPass("exception"); }
TEST_F(ProfiledBlockTest, MistakesRaiseTheCommandsMessage) { ExpectToPass("mistakes"); }
TEST_F(ProfiledBlockTest, StepsGoIntoADataFrame) {
  if (FrameworksPython().empty()) GTEST_SKIP() << "needs pandas; run ./dev pythons";
  ExpectToPass("dataframe", FrameworksPython());
}

TEST_F(TorchxTest, ItsCommandLineRunsUnchangedAndAnyRunCanBeExported) {
  const v1::Report report =
      Run({}, WithPackage() + Words{python_, "-m", "stepscope.torchx", "run", "-s", "local_cwd",
                                    "-cfg", "log_dir=" + Path("logs"), "utils.echo"});
  EXPECT_EQ(StepsNamed(report, "schedule").size(), 1) << errors_;
  Run({}, {Workload("named"), "steps"});
  EXPECT_THAT(ReadBack(),
              testing::AllOf(HasSubstr("event save - ok"), HasSubstr("event inner - failed")));
}

}  // namespace
}  // namespace stepscope
