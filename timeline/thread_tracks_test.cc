#include "gmock/gmock.h"
#include "tests/support/stacks.h"
#include "timeline/await_stacks.h"
#include "timeline/timeline.h"

namespace stepscope {
namespace {

constexpr int64_t kMs = 1'000'000;
constexpr uint64_t kFirst = kFirstTrack;
constexpr uint64_t kSecondTrack = kFirstTrack + 1;
using Kind = StepMark::Kind;

class ThreadTracksTest : public testing::Test, public TimelineSink {
 protected:
  ThreadTracksTest() { timeline_.Add(ThreadStart{id_, now_, "loop"}); }

  void OnStep(const Step& step) override { steps_.push_back(step); }
  void OnSample(const Sample& sample, uint32_t /*mask*/) override { samples_.push_back(sample); }
  void OnSuspension(const Sample& one, uint32_t /*mask*/) override { suspensions_.push_back(one); }
  void OnThread(const ThreadRecord& /*thread*/) override {}
  void OnSeries(const SeriesFound& /*series*/) override {}
  void OnItems(const ItemCount& /*items*/) override {}
  void OnGap(const Gap& /*gap*/) override {}
  void OnNotice(const Notice& /*notice*/) override {}

  void Run(int64_t ms) {
    now_ = now_.After({.cpu_ns = ms * kMs});
    timeline_.Add(
        Sample{.thread = id_, .at = now_, .weight = {.cpu_ns = kMs}, .stack = MakeStack({"work"})});
  }
  void Idle(int64_t ms) { now_ = now_.After({.blocked_ns = ms * kMs}); }
  void Mark(Kind kind, uint64_t track) {
    timeline_.Add(StepMark{
        .thread = id_, .at = now_, .kind = kind, .track = track, .track_kind = TrackKind::kTask});
  }
  void Suspend(uint64_t track, int64_t runs_since_ns = INT64_MAX) {
    timeline_.Add(TrackSwitch{.thread = id_,
                              .at = now_,
                              .track = track,
                              .stack = MakeStack({"query"}),
                              .runs_since_ns = runs_since_ns});
  }
  void Resume(uint64_t track, int64_t ready_ns) {
    timeline_.Add(TrackSwitch{
        .thread = id_, .at = now_, .track = track, .resumes = true, .ready_ns = ready_ns});
  }

  const ThreadId id_{1, 1};
  Moment now_{1000 * kMs};
  Timeline timeline_{std::nullopt, this};
  std::vector<Step> steps_;
  std::vector<Sample> samples_;
  std::vector<Sample> suspensions_;
};

TEST_F(ThreadTracksTest, OverlappingStepsShareNoCpuAndAddUp) {
  Mark(Kind::kBegin, kFirst);
  Run(2);
  Suspend(kFirst);
  Idle(10);
  const int64_t ready_ns = now_.time_ns;
  Mark(Kind::kBegin, kSecondTrack);
  Run(30);
  Mark(Kind::kEnd, kSecondTrack);
  Resume(kFirst, ready_ns);
  Run(1);
  Mark(Kind::kEnd, kFirst);
  ASSERT_EQ(steps_.size(), 2);
  EXPECT_EQ(steps_[0].time, (TimeSplit{.cpu_ns = 30 * kMs}));
  EXPECT_EQ(steps_[1].time, (TimeSplit{.cpu_ns = 3 * kMs, .blocked_ns = 40 * kMs}));
  EXPECT_FALSE(steps_[0].parent);
  ASSERT_EQ(suspensions_.size(), 2);
  EXPECT_EQ(suspensions_[0].blocked_on, Reason::kAwait);
  EXPECT_EQ(suspensions_[0].wait.blocked_ns, 10 * kMs);
  EXPECT_EQ(suspensions_[1].blocked_on, Reason::kBehindTask);
  EXPECT_EQ(suspensions_[1].wait.blocked_ns, 30 * kMs);
  EXPECT_EQ(samples_.at(1).track, kSecondTrack);
}

TEST_F(ThreadTracksTest, AStepThatEndsWhileSuspendedLeavesTheRunningTrackAlone) {
  Mark(Kind::kBegin, kFirst);
  Suspend(kFirst);
  const int64_t cancelled_ns = now_.time_ns + 5 * kMs;
  Idle(10);
  Mark(Kind::kBegin, kSecondTrack);
  timeline_.Add(StepMark{
      .thread = id_, .at = {cancelled_ns}, .kind = Kind::kEnd, .sampled = true, .track = kFirst});
  Run(4);
  Mark(Kind::kEnd, kSecondTrack);
  EXPECT_EQ(steps_.at(0).time, (TimeSplit{.blocked_ns = 5 * kMs}));
  EXPECT_EQ(steps_.at(1).time, (TimeSplit{.cpu_ns = 4 * kMs}));
}

TEST_F(ThreadTracksTest, ANamedStepJoinsTheTaskThatSuspendsNext) {
  const StepMark begin{.thread = id_, .at = now_, .token = 7, .interleaved = true};
  timeline_.Add(begin);
  Run(2);
  Suspend(kFirst, begin.at.time_ns);
  Run(20);
  timeline_.Add(StepMark{.thread = id_, .at = now_, .kind = Kind::kEnd, .token = 7});
  EXPECT_EQ(steps_.at(0).track, kFirst);
  EXPECT_EQ(steps_.at(0).time.cpu_ns, 2 * kMs);
}

TEST_F(ThreadTracksTest, APassOfAServersLoopBeginsWhenItsWaitForClientsEnds) {
  timeline_.Add(SeriesFound{.name = "serve", .requests = true});
  Mark(Kind::kArrival, 0);
  for (const bool ongoing : {true, false}) {
    const TimeSplit wait{.blocked_ns = 500 * kMs};
    timeline_.Add(
        Sample{.thread = id_,
               .at = now_,
               .state = ThreadState::kSleeping,
               .wait = wait,
               .weight = wait,
               .ongoing = ongoing,
               .stack = MakeStack({"accept"}),
               .target = std::make_shared<const WaitTarget>(WaitTarget{.for_clients = true})});
    Idle(500);
  }
  Run(6);
  Mark(Kind::kArrival, 0);
  ASSERT_EQ(steps_.size(), 1);
  EXPECT_EQ(steps_[0].time, (TimeSplit{.cpu_ns = 6 * kMs}));
  EXPECT_EQ(steps_[0].id.index, 0);
}

// Capitals are Python functions.
StackPtr MixedStack(const std::string& letters) {
  Stack stack;
  for (const char letter : letters) {
    const FunctionKind kind = letter <= 'Z' ? FunctionKind::kPython : FunctionKind::kNative;
    stack.frames.push_back(
        std::make_shared<const Frame>(Frame{MakeFunction({.name = {letter}, .kind = kind})}));
  }
  return std::make_shared<const Stack>(stack);
}

TEST(AwaitStacks, OnlyNativeFramesAmongSharedCallersAreAdded) {
  AwaitStacks stacks;
  stacks.OnRunning(MixedStack("sMltWxP"));
  const StackPtr completed = stacks.Complete(MixedStack("MWF"));
  std::string letters;
  for (const FramePtr& frame : completed->frames) letters += frame->function->name;
  EXPECT_EQ(letters, "sMltWF");
}

}  // namespace
}  // namespace stepscope
