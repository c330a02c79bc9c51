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

}  // namespace
}  // namespace stepscope
