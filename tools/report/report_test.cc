#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <sstream>

#include <fcntl.h>
#include "exporter/recording.h"
#include "tests/support/protos.h"
#include "tools/report/json_report.h"
#include "tools/report/step_detail.h"
#include "tools/report/step_order.h"
#include "tools/report/table.h"
#include "tools/report/text_report.h"

namespace stepscope {
namespace {

using testing::HasSubstr;

BatchSource SourceOf(std::vector<v1::Batch> batches) {
  return [batches = std::move(batches)](const std::function<void(const v1::Batch&)>& visit) {
    std::ranges::for_each(batches, visit);
    return absl::OkStatus();
  };
}

RunData RunOf(const std::vector<v1::Batch>& batches) {
  RunData run;
  EXPECT_EQ(run.Load(SourceOf(batches)), absl::OkStatus());
  return run;
}

// These files are never made again.
TEST(TextReport, RecordingsOfTheFirstFormatOpenWhole) {
  for (const auto& [name, steps, finding] : {std::tuple("native", 44, "Every 10th step"),
                                             {"named", 80, "KeyError"},
                                             {"pipeline", 4, "Stage decode"}}) {
    const UniqueFd file(open((std::string("tests/data/") + name + ".steps").c_str(), O_RDONLY));
    std::vector<v1::Batch> batches;
    const auto state =
        ReadRecording(file.get(), name, [&](const v1::Batch& batch) { batches.push_back(batch); });
    const RunData run = RunOf(batches);
    EXPECT_EQ(state.value_or(RecordingState{.remark = "unread"}).remark, "");
    EXPECT_EQ(run.outline().summary().step_count(), steps);
    EXPECT_THAT(TextReport(run), HasSubstr(finding));
  }
}

TEST(TextReport, UnfinishedStepsCountButAreNotInPercentiles) {
  v1::Batch last = OneStepBatch(2);
  last.mutable_steps(0)->set_status(v1::STATUS_UNFINISHED);
  last.mutable_steps(0)->set_wall_ns(5'000'000'000);
  const std::string text = TextReport(RunOf({OneStepBatch(0), OneStepBatch(1), last}));
  EXPECT_THAT(text, testing::ContainsRegex("work +3 +0 +10.0 ms +10.0 ms +10.0 ms +10.0 ms"));
  EXPECT_THAT(text, testing::ContainsRegex("5.00 s .* unfinished"));
  EXPECT_THAT(text, testing::ContainsRegex("work\\(\\) +job.cc:3"));
}

TEST(Reports, ThreadsThatTheOutlineOmitsAreStillInTheJson) {
  std::vector<v1::Batch> batches;
  for (int second = 0; second < 10; ++second) {
    v1::Batch& batch = batches.emplace_back(OneStepBatch(second));
    batch.add_gaps()->set_cause(v1::Gap::CAUSE_PROBES_NOT_ARMED);
    for (int i = 0; i < 1000; ++i) {
      v1::Thread& thread = *batch.add_threads();
      thread.set_tid(1000 * second + i + 100);
      thread.set_end_unix_ns(1);
      thread.set_cpu_ns(i);
      thread.set_exit_status(0);
    }
  }
  const RunData run = RunOf(batches);
  EXPECT_LT(run.outline().threads_size(), 5000);
  EXPECT_THAT(TextReport(run), HasSubstr("Busiest of 10,000 threads"));
  std::ostringstream json;
  ASSERT_EQ(WriteJsonReport(run, {}, json), absl::OkStatus());
  v1::Report report;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json.str(), &report).ok());
  EXPECT_EQ(report.threads_size(), 10'000);
  EXPECT_EQ(report.gaps_size(), 10);
}

TEST(Reports, NamesStayText) {
  v1::Batch batch = OneStepBatch(0);
  const std::string name = "work(\x1b[2J;\n\"steps\":[";
  batch.mutable_functions(1)->set_name(name);
  batch.mutable_run()->add_command(name);
  const RunData run = RunOf({batch});
  EXPECT_EQ(TextReport(run).find('\x1b'), std::string::npos);
  EXPECT_EQ(StepDetail(run.tallies().at("work").slowest_whole[0], batch.run(), name).find('\x1b'),
            std::string::npos);

  std::ostringstream json;
  ASSERT_EQ(WriteJsonReport(run, {}, json), absl::OkStatus());
  v1::Report report;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json.str(), &report).ok());
  EXPECT_EQ(report.steps(0).functions(0).name(), name);
}

TEST(VisitInOrder, SortsStepsThatComeLaterThanItsWindowReaches) {
  std::vector<v1::Batch> batches;
  std::vector<int64_t> starts;
  for (int i = 0; i < 500; ++i) {
    starts.push_back(i % 50 == 49 ? i / 3 : 1000 + i - i % 4 * 2);
    batches.emplace_back(OneStepBatch(i)).mutable_steps(0)->set_start_unix_ns(starts.back());
  }
  std::ranges::sort(starts);
  for (const size_t window_bytes : {0, 2000, 1 << 20}) {
    std::vector<int64_t> visited;
    EXPECT_EQ(
        VisitInOrder(
            SourceOf(batches),
            [](const v1::Step& step) { return std::pair(step.start_unix_ns(), 0U); },
            [&](const v1::Step& step) { visited.push_back(step.start_unix_ns()); }, window_bytes),
        absl::OkStatus());
    EXPECT_EQ(visited, starts) << window_bytes;
  }
}

TEST(Shorten, TemplateArgumentsAndParametersGoFirst) {
  const std::string name =
      "void std::sort<std::vector<int, std::allocator<int> > >(iterator, iterator)";
  EXPECT_EQ(Shorten(name, 99), name);
  EXPECT_EQ(Shorten(name, 40), "void std::sort<...>(iterator, iterator)");
  EXPECT_EQ(Shorten(name, 30), "void std::sort<...>(...)");
  EXPECT_EQ(Shorten("operator<<(std::ostream&, Thing const&)", 20), "operator<<(...)");
}

TEST(Sparkline, KeepsSpikesWhenItGroups) {
  std::vector<int64_t> values(1000, 1);
  values[501] = 100;
  EXPECT_EQ(Sparkline(values, 4), "▁▁█▁");
}

TEST(TextReport, GivesTheJobsNumbersAndCountsOnlyWholeIterations) {
  std::vector<v1::Batch> batches;
  for (int i = 0; i < 5; ++i) {
    v1::Batch& batch = batches.emplace_back(OneStepBatch(i));
    *batch.mutable_run()->mutable_series(0) = FromText<v1::Series>(
        "name: 'work' kind: KIND_LOOP discovered: true counter: 'self.global_step'");
    batch.mutable_steps(0)->set_job_index(700 + i);
  }
  batches[0].mutable_steps(0)->set_began_before_attach(true);
  batches[4].mutable_steps(0)->set_status(v1::STATUS_UNFINISHED);
  *batches[2].add_gaps() =
      FromText<v1::Gap>("cause: CAUSE_PASSES_UNKNOWN series: 'work' end_unix_ns: 2000000000");
  const RunData run = RunOf(batches);
  const std::string text = TextReport(run);
  EXPECT_THAT(text, HasSubstr("3 iterations, median 10.0 ms, and 2 seen in part\n"
                              "  The job numbers them from 701 to 703 (self.global_step)\n"));
  EXPECT_THAT(text, testing::ContainsRegex("JOB'S STEP +BEGAN, UTC.*\n +3 +703 +00:00:00.030 "));
  EXPECT_THAT(text, HasSubstr("For 2.00 s the passes of work could not be counted"));
  EXPECT_THAT(StepDetail(batches[1].steps(0), batches[1].run(), ""),
              HasSubstr("The job's step 701\n  Began 1970-01-01 00:00:00.010 UTC"));
}

TEST(TextReport, TheReasonForWindowsComesFromACodeAndNeverFromText) {
  v1::Batch batch = OneStepBatch(0);
  *batch.mutable_run()->mutable_series(0) =
      FromText<v1::Series>("name: 'work' kind: KIND_WINDOW discovered: true window_ns: 1000000000");
  batch.add_notices("Steps are windows of time: old words.");
  EXPECT_THAT(TextReport(RunOf({batch})), HasSubstr("Notes\n  Steps are windows of time: old"));
  batch.add_typed_notices()->set_code(v1::Notice::CODE_LOOPS_IN_GENERATED_CODE);
  const std::string text = TextReport(RunOf({batch}));
  EXPECT_THAT(text, HasSubstr("Steps: windows of 1.00 s, since the job runs in JIT-compiled code"));
  EXPECT_THAT(text, testing::Not(HasSubstr("old words")));
}

}  // namespace
}  // namespace stepscope
