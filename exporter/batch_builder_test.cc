#include "exporter/batch_builder.h"

#include <gtest/gtest.h>

#include "proto/batch.h"
#include "tests/support/protos.h"
#include "tests/support/stacks.h"

namespace stepscope {
namespace {

TEST(BatchBuilder, EveryBatchStandsAloneAndFitsGrpc) {
  size_t samples = 0;
  uint64_t sequence = 0;
  BatchBuilder builder(OneStepBatch(0).run(), [&](const v1::Batch& batch) {
    v1::Batch received;
    ASSERT_TRUE(received.ParseFromString(batch.SerializeAsString())) << "names are valid UTF-8";
    EXPECT_TRUE(ValidateBatch(received).ok());
    EXPECT_LT(batch.ByteSizeLong(), kMaxBatchBytes);
    EXPECT_EQ(batch.sequence(), sequence++);
    samples += batch.samples_size();
  });
  // The largest stacks there can be, with nothing in common.
  for (int i = 0; i < 6; ++i) {
    Stack stack;
    for (size_t depth = 0; depth < (i % 2 == 0 ? 490 : kMaxStackDepth); ++depth) {
      const std::string text =
          std::to_string(i) + "\xff" + std::to_string(depth) + std::string(3000, 'x');
      stack.frames.push_back(std::make_shared<Frame>(Frame{MakeFunction({text, text, text})}));
    }
    builder.OnSample({.stack = std::make_shared<Stack>(stack)}, 0);
  }
  const StackPtr small = MakeStack({"main", "f"});
  for (int i = 0; i < 200'000; ++i) builder.OnSample({.at = {i}, .stack = small}, 0);
  builder.SealLast(1, {});
  EXPECT_EQ(samples, 200'006);
  EXPECT_GT(sequence, 3);
}

v1::Batch BatchOf(const std::function<void(BatchBuilder&)>& fill) {
  v1::Batch only;
  BatchBuilder builder(OneStepBatch(0).run(), [&](const v1::Batch& batch) { only = batch; });
  fill(builder);
  builder.Seal(1);
  return only;
}

TEST(BatchBuilder, MergesAdjacentGapsOfUnknownPasses) {
  const v1::Batch batch = BatchOf([](BatchBuilder& builder) {
    for (int64_t ns = 0; ns < 1000; ++ns) {
      for (const int32_t tid : {7, 8}) {
        if (tid == 7 || ns != 500)
          builder.OnGap(
              {.cause = Gap::Cause::kPassesUnknown, .start_ns = ns, .end_ns = ns + 1, .tid = tid});
      }
    }
  });
  ASSERT_EQ(batch.gaps_size(), 3);
  EXPECT_EQ(batch.gaps(0).cause(), v1::Gap::CAUSE_PASSES_UNKNOWN);
  EXPECT_EQ(batch.gaps(0).series(), "work");
  EXPECT_EQ(batch.gaps(0).end_unix_ns(), 1000);
  EXPECT_EQ(batch.gaps(2).start_unix_ns(), 501);
}

TEST(BatchBuilder, StepsHaveATrackAndNoticesHaveBothForms) {
  const v1::Batch batch = BatchOf([](BatchBuilder& builder) {
    builder.OnStep({.thread = {7, 9}, .job_index = 0});
    builder.OnStep({.thread = {7, 9}, .track = 0xabc});
    builder.OnNotice({Notice::Code::kNoLoop});
  });
  EXPECT_EQ(batch.steps(0).track_id(), 9);
  EXPECT_TRUE(batch.steps(0).has_job_index());
  EXPECT_EQ(batch.steps(1).track_id(), 0xabc);
  EXPECT_FALSE(batch.steps(1).has_job_index());
  EXPECT_EQ(batch.typed_notices(0).code(), v1::Notice::CODE_NO_LOOP);
  EXPECT_EQ(batch.notices(0), batch.typed_notices(0).text());
}

TEST(BatchBuilder, SpreadsALongTraceOverBatches) {
  std::string sent;
  std::string received;
  BatchBuilder builder(OneStepBatch(0).run(), [&](const v1::Batch& batch) {
    EXPECT_LT(batch.ByteSizeLong(), kMaxBatchBytes);
    received += batch.discovery_trace();
  });
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    const TraceChunk chunk{std::string(256 << 10, letter)};
    sent += chunk.bytes;
    builder.OnTrace(chunk);
  }
  builder.Seal(1);
  EXPECT_TRUE(received == sent);
}

}  // namespace
}  // namespace stepscope
