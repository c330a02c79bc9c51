#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "steps/tracks/track_calls.h"
#include "steps/tracks/track_follower.h"
#include "steps/tracks/turns.h"
#include "steps/tracks/work_choice.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using LookKind = TrackLook::Kind;

// The share of a minute in which steps may begin, if hits take `cost` while the probes are set.
double TimedShare(double cost, double* lost) {
  constexpr int64_t kRoundNs = 20 * kMillisecond;
  constexpr int kRounds = 3000;
  Turns turns(0.006);
  int timed = 0;
  int armed = 0;
  for (int round = 1; round <= kRounds; ++round) {
    timed += turns.is_resting() || turns.is_draining() ? 0 : 1;
    armed += turns.is_resting() ? 0 : 1;
    if (!turns.is_resting()) turns.OnHit(static_cast<int64_t>(cost * kRoundNs));
    turns.OnIdle(round * kRoundNs, /*has_open_steps=*/false, /*is_costly=*/false);
  }
  *lost = cost * armed / kRounds;
  return static_cast<double>(timed) / kRounds;
}

TEST(Turns, ABusyProcessLosesOnlyItsShareAndAQuietOneIsAlwaysTimed) {
  double lost = 0;
  EXPECT_EQ(TimedShare(0.005, &lost), 1);
  EXPECT_GT(TimedShare(0.3, &lost), 0.015);
  EXPECT_LT(lost, 0.007);
}

// Tasks whose root coroutine is the step, on 3.10.
class TasksTest : public testing::Test {
 protected:
  TasksTest() {
    Interpreter interpreter{.version = {3, 10}};
    interpreter.layout = LayoutFor(interpreter.version).value_or(python_layout{});
    const CodeHead head{
        .address = 0x1000, .flags = CodeHead::kCoroutine, .bytecode = 0x2000, .units = 10};
    const StepCode step(std::make_shared<PythonCode>(head, "f", "f.py", LineTable()), interpreter,
                        Bytecode(10, std::vector<uint8_t>(20, 1), {}), 0, false, StepCode::kEntry);
    code_ = std::make_shared<TrackedCode>(step, std::make_shared<const ManagedCode>());
    codes_.Add(code_);
  }

  // Zero for `frame` is the event loop. All time up to `ms` is CPU time, unless the thread `idled`.
  void Look(int64_t ms, LookKind kind, uint64_t frame, bool idled = false) {
    const int64_t passed_ns = ms * kMillisecond - now_.time_ns;
    now_ = now_.After(idled ? TimeSplit{.blocked_ns = passed_ns} : TimeSplit{.cpu_ns = passed_ns});
    PythonStack stack;
    if (frame != 0) stack.frames.push_back({code_->code.get(), frame, 4});
    Show(kind, stack);
  }

  void Show(LookKind kind, PythonStack stack) {
    stack.frames.push_back({nullptr, 0x10, 1});
    const WatchHit hit;
    TrackLook look{kind, &stack, kind == LookKind::kSample ? nullptr : &hit, now_, now_};
    if (!follower_.OnLook(look, /*probed_since_ns=*/0)) return;
    calls_.OnLook(look, codes_, {});
    follower_.AfterLook(look, /*probed_since_ns=*/0);
  }

  void Check(int64_t ms, bool is_live) {
    calls_.Check(ms * kMillisecond, [is_live](uint64_t, const CodeHead&) { return is_live; });
  }

  Moment now_{kMillisecond};
  uint64_t next_id_ = 1;
  TrackedCodePtr code_;
  TrackedCodes codes_;
  std::vector<std::string> marks_;
  std::vector<int64_t> ready_ms_;
  TrackFollower follower_{now_, &next_id_, [this](const TrackSwitch& change, const PythonStack*) {
                            if (change.ready_ns != INT64_MAX)
                              ready_ms_.push_back(change.ready_ns / kMillisecond);
                          }};
  TrackCalls calls_{1, [this](const StepMark& mark, const TrackedCode&, int64_t) {
                      marks_.push_back(absl::StrCat(
                          mark.kind == StepMark::Kind::kEnd ? "end " : "begin ", mark.track, " at ",
                          mark.at.time_ns / kMillisecond, "+-", mark.error_ns / kMillisecond));
                    }};
};

TEST_F(TasksTest, AStepOutlastsItsAwaitsAndEndsOnceItsFrameIsFoundGone) {
  Look(3, LookKind::kAwait, 0x100);
  Look(50, LookKind::kWakeUp, 0x100, /*idled=*/true);
  Look(54, LookKind::kSample, 0);
  EXPECT_THAT(marks_, ElementsAre("begin 1 at 2+-1"));
  Check(60, /*is_live=*/false);
  Check(80, /*is_live=*/false);
  EXPECT_THAT(marks_, ElementsAre("begin 1 at 2+-1", "end 1 at 52+-2"));
}

TEST_F(TasksTest, ATaskThatHasYieldedUnseenGoesOnUntilItIsCancelled) {
  Look(3, LookKind::kSample, 0x100);
  Look(5, LookKind::kSample, 0);
  for (const int64_t ms : {20, 40, 60}) Check(ms, /*is_live=*/true);
  for (const int64_t ms : {80, 100}) Check(ms, /*is_live=*/false);
  EXPECT_THAT(marks_, ElementsAre("begin 1 at 2+-1", "end 1 at 70+-10"));
}

TEST_F(TasksTest, ASampleOfATaskThatIsResumingEndsNoCall) {
  const auto root = std::make_shared<PythonCode>(
      CodeHead{.address = 0x3000, .flags = CodeHead::kCoroutine}, "root", "f.py", LineTable());
  root->study().units_of_awaits = {6, 7};
  const auto look = [&](LookKind kind, const std::vector<PythonFrame>& frames) {
    now_ = now_.After({.cpu_ns = 2 * kMillisecond});
    PythonStack stack;
    stack.frames = frames;
    Show(kind, stack);
  };
  const std::vector<PythonFrame> chain = {{code_->code.get(), 0x100, 4}, {root.get(), 0x200, 7}};
  look(LookKind::kAwait, chain);
  look(LookKind::kSample, {{root.get(), 0x200, 6}});
  look(LookKind::kWakeUp, chain);
  look(LookKind::kSample, {{root.get(), 0x200, 8}});
  EXPECT_THAT(marks_, ElementsAre("begin 1 at 2+-1", "end 1 at 8+-1"));
}

TEST_F(TasksTest, ACallGoesOnPastLostHitsThoughOtherTasksMoveItsCallersIterator) {
  const auto root = std::make_shared<PythonCode>(
      CodeHead{.address = 0x3000, .flags = CodeHead::kCoroutine}, "root", "f.py", LineTable());
  const auto look = [&](LookKind kind, int32_t unit, int64_t pass) {
    now_ = now_.After({.cpu_ns = 2 * kMillisecond});
    PythonStack stack;
    stack.frames = {{code_->code.get(), 0x100, unit}, {root.get(), 0x200, 7}};
    stack.counts = {{{.frame = 0x200}, {.least = pass, .most = pass}}};
    Show(kind, stack);
  };
  look(LookKind::kAwait, 3, 0);
  code_->watched_since_ns = 0;
  look(LookKind::kWakeUp, 3, 3);
  look(LookKind::kAwait, 5, 3);
  code_->watched_since_ns = now_.time_ns + 1;
  look(LookKind::kSample, 7, 6);
  EXPECT_THAT(marks_, ElementsAre("begin 1 at 2+-1"));
}

TEST_F(TasksTest, ATaskThatIsFirstSeenAsItWakesUpIsNoStep) {
  Look(3, LookKind::kWakeUp, 0x100);
  Look(5, LookKind::kAwait, 0x100);
  EXPECT_THAT(marks_, IsEmpty());
}

TEST_F(TasksTest, ATaskIsReadyNoSoonerThanItsQuickestAwaitOrTheLoopsLastSleep) {
  Look(10, LookKind::kAwait, 0x100);
  Look(30, LookKind::kWakeUp, 0x100, /*idled=*/true);
  Look(40, LookKind::kAwait, 0x100);
  Look(100, LookKind::kSample, 0x200);
  Look(200, LookKind::kWakeUp, 0x100);
  Look(210, LookKind::kAwait, 0x100);
  Look(500, LookKind::kWakeUp, 0x100, /*idled=*/true);
  EXPECT_THAT(ready_ms_, ElementsAre(30, 60, 500));
}

class WorkChoiceTest : public testing::Test {
 protected:
  // The site has that many steps, and awaits in each.
  void Repeat(uint64_t key, WorkSite site, int steps, int64_t step_ms,
              const std::vector<uint64_t>& outer = {}) {
    site.suspends = true;
    const TrackLook look{.kind = LookKind::kAwait, .from = {kSecond}};
    for (int step = 0; step <= steps; ++step) {
      choice_.OnSeen(key, site, look, {1, 1}, outer,
                     [key] { return WorkChoice::Names{absl::StrCat(key)}; });
      choice_.OnMark(key, {.at = {kSecond}}, -1);
      if (step < steps)
        choice_.OnMark(key, {.at = {2 * kSecond}, .kind = StepMark::Kind::kEnd},
                       step_ms * kMillisecond);
    }
  }

  std::vector<std::string> Chosen(Rival rival = Rival::kNone) {
    choice_.Decide(2500 * kMillisecond, /*is_last=*/false,
                   [rival](const ThreadId&) { return rival; });
    return chosen_;
  }

  const CodeLoop loop_;
  SeriesNames names_;
  std::vector<std::string> chosen_;
  size_t late_marks_ = 0;
  WorkChoice choice_{&names_, [this](const Event& event) {
                       if (const auto* found = std::get_if<SeriesFound>(&event))
                         chosen_.push_back(found->name);
                       if (const auto* late = std::get_if<LateMarks>(&event))
                         late_marks_ += late->marks.size();
                     }};
};

TEST_F(WorkChoiceTest, ALoopThatStartsSeveralTasksInEachPassIsChosenWithItsPastPasses) {
  Repeat(1, {}, 0, 0);
  Repeat(2, {.loop = &loop_}, 20, 50, {1});
  Repeat(3, {}, 60, 30);
  EXPECT_THAT(Chosen(), ElementsAre("2"));
  EXPECT_EQ(late_marks_, 41);
}

TEST_F(WorkChoiceTest, ALoopThatOnlyCollectsResultsGivesWayToItsTasks) {
  Repeat(1, {.loop = &loop_}, 40, 10);
  Repeat(2, {}, 40, 40);
  EXPECT_THAT(Chosen(), ElementsAre("2"));
}

TEST_F(WorkChoiceTest, TasksThatComeAndGoAreChosenOverALoopInEach) {
  Repeat(1, {}, 5, 200);
  Repeat(2, {.loop = &loop_}, 100, 10, {1});
  EXPECT_THAT(Chosen(), ElementsAre("1"));
}

TEST_F(WorkChoiceTest, AHeartbeatGivesWayToTasks) {
  Repeat(1, {.loop = &loop_, .sleeps = true}, 10, 100);
  Repeat(2, {}, 100, 40);
  EXPECT_THAT(Chosen(), ElementsAre("2"));
}

TEST_F(WorkChoiceTest, EachHandlerIsASeriesOnceNoOtherThreadMayDriveTheJob) {
  Repeat(1, {.serves = true}, 5, 1);
  Repeat(2, {.serves = true}, 1, 100);
  Repeat(3, {.serves = true, .is_root = true}, 5, 1);
  EXPECT_THAT(Chosen(Rival::kUndecided), IsEmpty());
  EXPECT_THAT(Chosen(), ElementsAre("1", "2"));
}

TEST_F(WorkChoiceTest, WhatAnotherThreadsLoopHasRuledOutStaysSo) {
  Repeat(1, {.serves = true}, 5, 1);
  EXPECT_THAT(Chosen(Rival::kHasSteps), IsEmpty());
  EXPECT_THAT(Chosen(), IsEmpty());
}

}  // namespace
}  // namespace stepscope
