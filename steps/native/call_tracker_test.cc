#include "steps/native/call_tracker.h"

#include <gtest/gtest.h>

#include <string>

namespace stepscope {
namespace {

constexpr uint64_t kCaller = 0x500;

class CallTrackerTest : public testing::Test {
 protected:
  static StepFunctionPtr Make(StepFunction function) {
    return std::make_shared<StepFunction>(std::move(function));
  }
  static Moment At(int64_t time) { return {time, time, 0}; }

  void Enter(int64_t time, const StepFunctionPtr& function, uint64_t sp) {
    tracker_.OnHit({At(time), function->entry, sp, kCaller, {&function, 1}}, context_);
  }
  void Return(int64_t time, const StepFunctionPtr& function, uint64_t sp) {
    tracker_.OnHit({At(time), 0, sp, kCaller, {}, {&function, 1}}, context_);
  }

  const StepFunctionPtr plain_ = Make({.series = 0, .entry = 0x100});
  const StepFunctionPtr tail_ = Make({.series = 1, .entry = 0x200, .may_jump_out = true});
  CallTracker tracker_{At(10)};
  int64_t caller_probed_since_ = 0;
  // A mark reads "(0@20": it opens series 0 at time 20. "!" is a failure and "~" a sampled time.
  std::string marks_;
  CallTracker::Context context_{.probed_since = [this](uint64_t) { return caller_probed_since_; },
                                .emit =
                                    [this](const StepMark& mark, const StepFunction*) {
                                      marks_ += mark.kind == StepMark::Kind::kEnd ? ")" : "(";
                                      marks_ += std::to_string(mark.series) +
                                                (mark.sampled ? "~" : "@") +
                                                std::to_string(mark.at.time_ns);
                                      marks_ += mark.status == StepStatus::kFailed ? "! " : " ";
                                    }};
};

TEST_F(CallTrackerTest, ACatchEndsOnlyTheCallsBelowIt) {
  Enter(20, plain_, 1000);
  Enter(21, plain_, 900);
  Enter(22, plain_, 800);
  tracker_.OnHit({.at = At(30), .sp = 900, .catches = true}, context_);
  Return(40, plain_, 1000);
  EXPECT_EQ(marks_, "(0@20 (0@21 (0@22 )0@30! )0@30! )0@40 ");
}

TEST_F(CallTrackerTest, ATailCallEndsBackInTheCaller) {
  Enter(20, tail_, 1000);
  tracker_.OnHit({.at = At(30), .pc = kCaller, .sp = 1008}, context_);
  EXPECT_EQ(marks_, "(1@20 )1@30 ");
}

TEST_F(CallTrackerTest, OneReturnEndsAChainOfTailCalls) {
  Enter(20, tail_, 1000);
  Enter(25, plain_, 1000);
  Return(30, plain_, 1000);
  EXPECT_EQ(marks_, "(1@20 (0@25 )0@30 )1@30 ");
}

TEST_F(CallTrackerTest, AnEndBeforeTheCallerHadAProbeIsSampled) {
  caller_probed_since_ = 30;
  Enter(20, tail_, 1000);
  Enter(90, tail_, 1000);
  EXPECT_EQ(marks_, "(1@20 )1~25 (1@90 ");
}

TEST_F(CallTrackerTest, ALongJumpFailsTheStep) {
  Enter(20, plain_, 1000);
  Enter(40, plain_, 1000);
  EXPECT_EQ(marks_, "(0@20 )0~30! (0@40 ");
}

TEST_F(CallTrackerTest, ALoopAtTheEntryIsOneCall) {
  const StepFunctionPtr looping = Make({.entry = 0x300, .jumps_to_entry = true});
  for (int time = 20; time < 23; ++time) Enter(time, looping, 1000);
  Return(30, looping, 1000);
  EXPECT_EQ(marks_, "(0@20 )0@30 ");
}

TEST_F(CallTrackerTest, RecursionByTailCallsIsOneCall) {
  for (int time = 20; time < 23; ++time) Enter(time, tail_, 1000);
  Return(30, tail_, 1000);
  EXPECT_EQ(marks_, "(1@20 )1@30 ");
}

TEST_F(CallTrackerTest, ALoopInAFunctionWithoutAFrameLeavesItsCallOpen) {
  Enter(20, plain_, 1000);
  Enter(25, Make({.series = 2, .entry = 0x108, .is_loop = true}), 1000);
  Return(30, plain_, 1000);
  EXPECT_EQ(marks_, "(0@20 (2@25 )0@30 ");
}

TEST_F(CallTrackerTest, AChildDoesNotOwnItsParentsCall) {
  Enter(20, plain_, 1000);
  tracker_ = tracker_.Forked(At(25));
  context_.blind = {25, 28};
  Return(30, plain_, 1000);
  EXPECT_EQ(marks_, "(0@20 ");
}

TEST_F(CallTrackerTest, AReturnWithoutItsEntryIsAStepOnlyAfterABlindSpan) {
  Return(15, plain_, 1000);
  context_.blind = {20, 30};
  Return(40, plain_, 1000);
  EXPECT_EQ(marks_, "(0~25 )0@40 ");
}

}  // namespace
}  // namespace stepscope
