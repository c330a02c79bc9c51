#include "exporter/formats/step_ancestry.h"

#include <gtest/gtest.h>

#include "tests/support/protos.h"

namespace stepscope {
namespace {

v1::Batch BatchWith(const std::string& step) { return FromText<v1::Batch>("steps {" + step + "}"); }

constexpr char kForward[] = "name: 'forward' index: 5 parent { name: 'batch' index: 2 }";
constexpr char kBatch[] = "name: 'batch' index: 2 parent { name: 'epoch' index: 1 }";

TEST(StepAncestry, ALinkLastsWhileItsBatchIsInView) {
  StepAncestry ancestry;
  ancestry.Skim(BatchWith(kForward));
  ancestry.Skim(BatchWith(kBatch));
  EXPECT_EQ(ancestry.RootOf({"batch", 2}), StepAncestry::Id("batch", 2));
  ancestry.Add(BatchWith(kForward));
  ancestry.Add(BatchWith(kBatch));
  EXPECT_EQ(ancestry.RootOf({"forward", 5}), StepAncestry::Id("epoch", 1));
  ancestry.Remove(BatchWith(kBatch));
  EXPECT_EQ(ancestry.RootOf({"forward", 5}), StepAncestry::Id("batch", 2));
}

TEST(StepAncestry, AParentThatEndsBeyondTheLookaheadIsRemembered) {
  v1::Batch between;
  between.add_notices(std::string(StepAncestry::kLookaheadBytes, 'x'));
  StepAncestry ancestry;
  for (const v1::Batch& batch : {BatchWith(kForward), between, BatchWith(kBatch)})
    ancestry.Skim(batch);
  ancestry.Add(BatchWith(kForward));
  EXPECT_EQ(ancestry.RootOf({"forward", 5}), StepAncestry::Id("epoch", 1));
}

}  // namespace
}  // namespace stepscope
