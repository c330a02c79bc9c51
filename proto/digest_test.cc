#include "proto/digest.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "proto/json.h"
#include "tests/support/protos.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

// One step, all of whose time is in one function.
v1::Batch StepIn(uint64_t sequence, const std::string& function, int64_t wall_ns) {
  v1::Batch batch = OneStepBatch(sequence);
  batch.mutable_functions(1)->set_name(function);
  v1::Step& step = *batch.mutable_steps(0);
  step.set_wall_ns(wall_ns);
  step.mutable_functions(0)->set_self_wall_ns(wall_ns);
  return batch;
}

TEST(Digest, PercentilesAreWithinOnePercentAtAnyScale) {
  v1::Digest digest;
  std::vector<int64_t> walls;
  for (int64_t wall_ns = 1; wall_ns < 300'000'000'000'000'000; wall_ns += wall_ns / 9 + 1) {
    AddToDigest(StepIn(walls.size(), "f", walls.emplace_back(wall_ns)), &digest);
    const v1::SeriesSummary series = Summarize(digest).series(0);
    for (const auto& [percent, found] : {std::pair(50, series.p50_wall_ns()),
                                         {90, series.p90_wall_ns()},
                                         {99, series.p99_wall_ns()}}) {
      const int64_t exact = walls[(walls.size() * percent + 99) / 100 - 1];
      ASSERT_LE(std::abs(found - exact), exact / 100) << percent << " of " << wall_ns;
    }
    ASSERT_EQ(series.max_wall_ns(), wall_ns);
    ASSERT_EQ(series.min_wall_ns(), 1);
  }
}

TEST(Digest, AnUnfinishedStepIsCountedButIsNeverTheSlowest) {
  v1::Digest digest;
  v1::Batch open = StepIn(1, "f", 900);
  open.mutable_steps(0)->set_status(v1::STATUS_UNFINISHED);
  AddToDigest(open, &digest);
  EXPECT_FALSE(Summarize(digest).has_slowest_step());
  AddToDigest(StepIn(0, "f", 100), &digest);
  const v1::Summary summary = Summarize(digest);
  EXPECT_EQ(summary.step_count(), 2);
  EXPECT_EQ(summary.series(0).p99_wall_ns(), 100);
  EXPECT_EQ(summary.slowest_step().index(), 0);
  EXPECT_EQ(summary.latest_step().index(), 1);
}

TEST(Digest, AFunctionThatBecomesHotLateStillReachesTheTop) {
  v1::Digest digest;
  uint64_t sequence = 0;
  for (int i = 0; i < 200; ++i)
    AddToDigest(StepIn(sequence++, "old" + std::to_string(i), 1000), &digest);
  for (int i = 0; i < 500; ++i) AddToDigest(StepIn(sequence++, "late", 10), &digest);
  EXPECT_EQ(digest.series(0).functions_size(), 64);
  EXPECT_EQ(Summarize(digest).top_functions(0).name(), "late");
  EXPECT_EQ(Summarize(digest).top_functions(0).self_wall_ns(), 5000);
}

TEST(Digest, MergingTwoIsLikeAddingAllToOne) {
  SyntheticRun run("run", {.nested = true});
  v1::Digest whole;
  v1::Digest halves[2];
  for (int i = 0; i < 10; ++i) {
    const v1::Batch batch = run.Next(30);
    AddToDigest(batch, &whole);
    AddToDigest(batch, &halves[i % 2]);
  }
  MergeDigest(halves[1], &halves[0]);
  halves[0].mutable_totals()->clear_missing_batch_count();
  halves[0].mutable_totals()->clear_cost();
  EXPECT_EQ(ToJson(Summarize(halves[0])), ToJson(Summarize(whole)));
  EXPECT_EQ(Summarize(whole).top_functions(0).name(), "function_0");
  EXPECT_EQ(Summarize(whole, "epoch").latest_step().name(), "epoch");
}

TEST(Digest, TheSummaryIsSmallWhateverTheNames) {
  v1::Batch batch = SyntheticRun("run", {.functions = 200}).Next(10);
  for (v1::Function& function : *batch.mutable_functions()) {
    function.mutable_name()->resize(1024, 'n');
    function.set_module(std::string(512, 'm'));
    function.set_file(std::string(500, 'f') + "/train.py");
  }
  v1::Digest digest;
  AddToDigest(batch, &digest);
  EXPECT_LT(ToJson(Summarize(digest)).size(), 16'000);
  EXPECT_EQ(Summarize(digest).top_functions(0).file(), ".../train.py");
}

}  // namespace
}  // namespace stepscope
