#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "orchestrator/store/chart_builder.h"
#include "orchestrator/store/rank_positions.h"
#include "orchestrator/store/stored_message.h"
#include "orchestrator/store/timeline_builder.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

TEST(ChartBuilder, KeepsEverySpikeFailureAndNanosecondOfAMillionSteps) {
  ChartBuilder builder(1000);
  builder.AddRow({});
  for (uint64_t i = 0; i < 1'000'000; ++i) {
    const uint64_t index = i ^ 5;  // They need not come in order.
    builder.Add(
        0, index,
        {.index = index, .times = {index == 777'777 ? 900 : 10, 4, 1}, .failed = index == 123'456});
  }
  v1::Chart chart;
  builder.Finish(&chart);
  EXPECT_EQ(chart.steps_per_column(), 1024);
  EXPECT_EQ(chart.last_index(), 999'999);
  const auto& columns = chart.rows(0).columns();
  ASSERT_EQ(columns.size(), 977);
  EXPECT_EQ(columns[777'777 / 1024].slowest_index(), 777'777);
  EXPECT_EQ(columns[777'777 / 1024].slowest().blocked_ns(), 895);
  EXPECT_EQ(columns[123'456 / 1024].first_failed_index(), 123'456);
  int64_t wall_ns = 0;
  for (const v1::Chart::Column& column : columns) wall_ns += column.total().wall_ns();
  EXPECT_EQ(wall_ns, 10'000'890);
}

TEST(ChartBuilder, ManyRowsGetFewerColumnsAndGoByRank) {
  ChartBuilder builder(1000);
  for (int rank = 499; rank >= 0; --rank) {
    const size_t row = builder.AddRow(FromText<v1::Chart::Row>(absl::StrCat("rank: ", rank)));
    for (uint64_t index = 0; index < 256; ++index) builder.Add(row, index, {.index = index});
  }
  v1::Chart chart;
  builder.Finish(&chart);
  EXPECT_EQ(chart.rows(499).rank(), 499);
  EXPECT_EQ(chart.rows(499).columns_size(), 32);
}

TEST(Strips, GiveBackWhatWentIn) {
  const PackedStrip packed =
      PackStrips(FromText<v1::Batch>(R"pb(
        steps { name: "a" index: 9 start_unix_ns: 500 wall_ns: 30 status: STATUS_FAILED rank: 0 }
        steps { name: "b" }
        steps {
          name: "a"
          index: 7
          start_unix_ns: 400
          wall_ns: 200
          status: STATUS_UNFINISHED
          reasons { reason: REASON_SOCKET wall_ns: 50 }
          reasons { reason: REASON_SLEEP wall_ns: 150 }
        })pb"))
          .at("a");
  EXPECT_EQ(packed.first_index, 7);
  v1::Strip strip;
  ASSERT_TRUE(ParseStored(packed.bytes, &strip).ok());
  std::vector<std::string> steps;
  const auto note = [&](const StripStep& step) {
    steps.push_back(absl::StrCat(step.index, " at ", step.start_ns, " rank ", step.rank, " peers ",
                                 step.times.peer_wait_ns, step.failed ? " failed" : "",
                                 step.partial ? " partial" : ""));
  };
  EXPECT_TRUE(VisitStrip(strip, note));
  EXPECT_THAT(steps, testing::ElementsAre("9 at 500 rank 0 peers 0 failed",
                                          "7 at 400 rank -1 peers 50 partial"));
  strip.add_marks(0);
  EXPECT_FALSE(VisitStrip(strip, note));
}

TEST(Strips, TakeTheJobsNumbersToTheChart) {
  v1::Strip strip;
  ASSERT_TRUE(ParseStored(PackStrips(FromText<v1::Batch>(R"pb(
                            steps { name: "a" job_index: 9223372036854775807 outer_index: 3 }
                            steps { name: "a" index: 1 }
                            steps { name: "a" index: 2 job_index: -5 })pb"))
                              .at("a")
                              .bytes,
                          &strip)
                  .ok());
  ChartBuilder builder(1000);
  builder.AddRow({});
  ASSERT_TRUE(VisitStrip(strip, [&](const StripStep& step) { builder.Add(0, step.index, step); }));
  v1::Chart chart;
  builder.Finish(&chart);
  const auto& columns = chart.rows(0).columns();
  EXPECT_EQ(columns[0].slowest_job_index(), INT64_MAX);
  EXPECT_EQ(columns[0].slowest_outer_index(), 3);
  EXPECT_FALSE(columns[1].has_slowest_job_index());
  EXPECT_EQ(columns[2].slowest_job_index(), -5);
  EXPECT_FALSE(columns[2].has_slowest_outer_index());
}

TEST(TimelineBuilder, WaitsKeepTheirTimesAndAreNamedByTheJobsOwnCode) {
  TimelineBuilder builder(1000, 2000, 100, {});
  builder.Add(FromText<v1::Batch>(R"pb(
                functions { name: "load" file: "/job.py" kind: FUNCTION_KIND_PYTHON }
                functions { name: "read" module: "/lib/libc.so.6" kind: FUNCTION_KIND_NATIVE }
                frames { function: 0 }
                frames { function: 1 }
                stacks {
                  parent_distance: [ 1, 1 ]
                  frame: [ 0, 1 ]
                }
                samples { tid: 1 offset_ns: 90 stack: 1 cpu_ns: 100 }
                samples {
                  tid: 1
                  offset_ns: 150
                  stack: 2
                  reason: REASON_PIPE
                  wait { blocked_ns: 600 run_queue_ns: 50 waker_tid: 2 }
                }
                samples { tid: 1 offset_ns: 850 stack: 1 cpu_ns: 100 }
                samples { tid: 3 offset_ns: 5000 stack: 1 cpu_ns: 100 })pb"),
              1000);
  v1::Timeline timeline;
  builder.Finish(&timeline);
  ASSERT_EQ(timeline.tracks_size(), 1);
  std::vector<std::string> spans;
  for (const v1::Timeline::Span& span : timeline.tracks(0).spans())
    spans.push_back(absl::StrCat(span.column(), "+", span.length(), " ",
                                 v1::Reason_Name(span.reason()), " ", span.waker_tid()));
  EXPECT_THAT(spans, testing::ElementsAre("0+15 REASON_CPU 0", "15+60 REASON_PIPE 2",
                                          "75+5 REASON_RUN_QUEUE 0", "80+15 REASON_CPU 0"));
  ASSERT_EQ(timeline.functions_size(), 1);
  EXPECT_EQ(timeline.functions(0).name(), "load");
}

// Each row is a run's start, and then its steps' outer passes and numbers. A step takes 10 ns, and
// -1 is no number. Returns the rows' positions.
std::string LineUp(const std::vector<std::pair<int64_t, std::vector<std::pair<int, int>>>>& rows) {
  std::optional<RankPositions> positions(v1::Chart::POSITIONS_JOB_NUMBERS);
  std::string text;
  for (; positions; positions = positions->Revised()) {
    text.clear();
    for (size_t row = 0; const auto& [start_ns, numbers] : rows) {
      for (StripStep step{.start_ns = start_ns}; const auto& [outer, inner] : numbers) {
        step.outer_index = outer;
        step.job_index = inner < 0 ? std::nullopt : std::optional<int64_t>(inner);
        const std::optional<uint64_t> position = positions->Place(row, start_ns, 0, step);
        absl::StrAppend(&text, position ? absl::StrCat(*position) : "-", " ");
        ++step.index;
        step.start_ns += 10;
      }
      text += ++row < rows.size() ? "| " : "";
    }
  }
  return text;
}

TEST(RankPositions, AreTheJobsNumbersWhereItHasSome) {
  EXPECT_EQ(LineUp({{0, {{0, 50}, {0, 51}, {1, 52}}}, {900, {{0, -1}, {1, 52}, {1, 53}}}}),
            "50 51 52 | - 52 53 ");
  EXPECT_EQ(LineUp({{0, {{3, 7}, {3, 8}, {4, 0}, {4, 1}}}, {0, {{4, 1}, {4, 2}}}}),
            "0 1 2 3 | 3 4 ");
}

TEST(RankPositions, AreCountedFromWhereTheFirstRunWas) {
  const std::vector<std::pair<int, int>> unnumbered(4, {0, -1});
  EXPECT_EQ(LineUp({{0, unnumbered}, {3, unnumbered}, {21, unnumbered}, {9000, unnumbered}}),
            "0 1 2 3 | 0 1 2 3 | 2 3 4 5 | 0 1 2 3 ");
  EXPECT_EQ(LineUp({{0, {{0, 5}, {0, 6}, {0, 5}}}}), "0 1 2 ");
}

}  // namespace
}  // namespace stepscope
