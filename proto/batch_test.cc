#include "proto/batch.h"

#include <gmock/gmock.h>

#include <functional>

#include "proto/json.h"
#include "proto/summary.h"
#include "tests/support/protos.h"

namespace stepscope {
namespace {

TEST(Batch, EveryBrokenReferenceIsRefused) {
  ASSERT_TRUE(ValidateBatch(OneStepBatch(0)).ok());
  const std::vector<std::function<void(v1::Batch&)>> faults = {
      [](v1::Batch& b) { b.set_format_version(0); },
      [](v1::Batch& b) { b.set_dropped_batch_count(UINT64_MAX); },
      [](v1::Batch& b) { b.mutable_steps(0)->set_start_unix_ns(INT64_MAX); },
      [](v1::Batch& b) { b.mutable_steps(0)->set_status(static_cast<v1::Status>(4)); },
      [](v1::Batch& b) { b.mutable_steps(0)->mutable_functions(0)->set_wall_ns(-1); },
      [](v1::Batch& b) { b.mutable_samples(0)->set_offset_ns(INT64_MAX); },
      [](v1::Batch& b) {
        b.mutable_functions(0)->set_name(std::string(4000, 'n'));
        for (int i = 0; i < 1000; ++i) b.mutable_steps(0)->add_functions()->set_function(0);
      },
      [](v1::Batch& b) { b.mutable_run()->set_id("../x"); },
      [](v1::Batch& b) { b.mutable_frames(0)->set_function(2); },
      [](v1::Batch& b) { b.mutable_stacks()->set_parent_distance(0, 0); },
      [](v1::Batch& b) { b.mutable_stacks()->set_parent_distance(1, 3); },
      [](v1::Batch& b) { b.mutable_stacks()->add_frame(0); },
      [](v1::Batch& b) { b.mutable_samples(0)->set_stack(3); },
      [](v1::Batch& b) { b.mutable_steps(0)->mutable_functions(0)->set_function(9); },
      [](v1::Batch& b) { b.mutable_steps(0)->set_cpu_ns(1); },
      [](v1::Batch& b) { b.mutable_steps(0)->set_name("other"); },
  };
  for (size_t i = 0; i < faults.size(); ++i) {
    v1::Batch batch = OneStepBatch(0);
    faults[i](batch);
    EXPECT_TRUE(absl::IsInvalidArgument(ValidateBatch(batch))) << i;
  }
}

TEST(Batch, AnExpandedStepIsTheDocumentedJson) {
  const v1::Batch batch = OneStepBatch(0);
  v1::Step step = batch.steps(0);
  ExpandStep(batch.functions(), &step);
  const std::string json = ToJson(step);
  for (const char* part :
       {R"("index":"0")", R"("runQueueNs":"0")", R"x("name":"work()")x", R"("STATUS_OK")"}) {
    EXPECT_THAT(json, testing::HasSubstr(part));
  }
  EXPECT_THAT(json, testing::Not(testing::HasSubstr(R"("function":)")));
}

TEST(Summary, CountsBatchesThatAreMissingUntilTheyCome) {
  v1::Summary summary;
  AddToSummary(OneStepBatch(2), &summary);
  EXPECT_EQ(summary.missing_batch_count(), 2);
  AddToSummary(OneStepBatch(0), &summary);
  EXPECT_EQ(summary.missing_batch_count(), 1);
  EXPECT_EQ(summary.step_count(), 2);
  EXPECT_EQ(summary.series(0).cpu_ns(), 12'000'000);
}

}  // namespace
}  // namespace stepscope
