#include "timeline/timeline.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/support/stacks.h"

namespace stepscope {
namespace {

constexpr int64_t kMs = 1'000'000;
using Kind = StepMark::Kind;

struct Collected : TimelineSink {
  void OnStep(const Step& step) override { steps.push_back(step); }
  void OnSample(const Sample&, uint32_t series_mask) override { masks.push_back(series_mask); }
  void OnThread(const ThreadRecord&) override {}
  void OnSeries(const SeriesFound&) override {}
  void OnItems(const ItemCount&) override {}
  void OnGap(const Gap& gap) override { gaps.push_back(gap); }
  void OnNotice(const Notice&) override {}

  std::vector<Step> steps;
  std::vector<Gap> gaps;
  std::vector<uint32_t> masks;
};

// Plays one thread's part.
struct Actor {
  Actor(Timeline& to, int32_t tid, const std::string& name = "worker", int32_t pid = 1)
      : timeline(to), id{pid, tid} {
    timeline.Add(ThreadStart{id, now, name});
  }

  void Pass(const TimeSplit& time) { now = now.After(time); }
  void Run(int64_t ns, const StackPtr& stack) {
    Pass({.cpu_ns = ns});
    timeline.Add(Sample{.thread = id, .at = now, .weight = {.cpu_ns = kMs}, .stack = stack});
  }
  void Wait(const TimeSplit& wait, const TimeSplit& weight, const StackPtr& stack) {
    timeline.Add(
        Sample{id, now, ThreadState::kSleeping, wait, weight, false, false, -1, {}, stack});
    Pass(wait);
  }
  void Mark(Kind kind, uint32_t series = 0) { timeline.Add(StepMark{id, now, kind, series}); }
  void Exit(int32_t wait_status) {
    timeline.Add(ThreadEnd{id, now, ThreadEndCause::kExit, wait_status});
  }

  Timeline& timeline;
  ThreadId id;
  Moment now{1000 * kMs};
};

FunctionTime Find(const Step& step, const std::string& name) {
  for (const FunctionTime& time : step.functions) {
    if (time.function->name == name) return time;
  }
  return {};
}

class TimelineTest : public testing::Test {
 protected:
  Collected out_;
  Timeline timeline_{std::nullopt, &out_};
  Actor main_{timeline_, 1};
};

TEST_F(TimelineTest, GilWaitsAndCollectionsArePartsOfTheTotals) {
  const Actor holder(timeline_, 2);
  const StackPtr stack = MakeStack({"step"});
  main_.Mark(Kind::kBegin);
  main_.Run(3 * kMs, stack);
  main_.Pass({.cpu_ns = 3 * kMs});
  timeline_.Add(Sample{.thread = main_.id,
                       .at = main_.now,
                       .weight = {.cpu_ns = kMs},
                       .stack = stack,
                       .activity = {.collecting_garbage = true}});
  const TimeSplit wait{.run_queue_ns = kMs, .blocked_ns = 5 * kMs};
  timeline_.Add(Sample{.thread = main_.id,
                       .at = main_.now,
                       .state = ThreadState::kSleeping,
                       .wait = wait,
                       .weight = wait,
                       .stack = stack,
                       .activity = {.waiting_for_gil = true, .gil_holder = holder.id}});
  main_.Pass(wait);
  main_.Wait(wait, wait, stack);
  main_.Mark(Kind::kEnd);
  const Step& step = out_.steps.at(0);
  EXPECT_EQ(step.gc_ns, 3 * kMs);
  EXPECT_EQ(step.gil_wait_ns, 5 * kMs);
  EXPECT_EQ(step.gil_holders.at(0).name, "worker");
}

TEST_F(TimelineTest, AnotherThreadsWaitCountsFromTheStepsStart) {
  Actor loader(timeline_, 2);
  main_.Pass({.cpu_ns = 30 * kMs});
  main_.Mark(Kind::kBegin);
  loader.Wait({.blocked_ns = 100 * kMs}, {.blocked_ns = 100 * kMs}, MakeStack({"fetch"}));
  main_.Pass({.blocked_ns = 80 * kMs});
  main_.Mark(Kind::kEnd);
  EXPECT_EQ(out_.steps.at(0).other_threads.at(0).blocked_ns, 70 * kMs);
}

TEST_F(TimelineTest, SamplesDivideTheCountedTotals) {
  main_.Mark(Kind::kBegin);
  main_.Run(5 * kMs, MakeStack({"step", "a"}));
  main_.Run(2 * kMs, MakeStack({"step", "b"}));
  main_.Run(2 * kMs, MakeStack({"step", "b", "b"}));
  main_.Wait({0, kMs, 20 * kMs}, {0, kMs, 20 * kMs}, MakeStack({"step", "long"}));
  main_.Pass({.blocked_ns = 3 * kMs});
  main_.Wait({.blocked_ns = 1000}, {.blocked_ns = kMs}, MakeStack({"step", "short"}));
  main_.Mark(Kind::kEnd);

  ASSERT_EQ(out_.steps.size(), 1);
  const Step& step = out_.steps[0];
  EXPECT_EQ(step.time, (TimeSplit{9 * kMs, kMs, 23 * kMs + 1000}));
  EXPECT_EQ(Find(step, "step").wall_ns, step.time.wall_ns());
  EXPECT_EQ(Find(step, "a").cpu_ns, 3 * kMs);
  EXPECT_EQ(Find(step, "b").cpu_ns, 6 * kMs) << "recursion counts once";
  EXPECT_EQ(Find(step, "long").self_wall_ns, 21 * kMs);
  EXPECT_EQ(Find(step, "short").self_wall_ns, 3 * kMs + 1000);
}

TEST_F(TimelineTest, APreemptionsBorrowedStackPutsNoFunctionInTheStep) {
  main_.Mark(Kind::kBegin);
  timeline_.Add(Sample{.thread = main_.id,
                       .at = main_.now,
                       .state = ThreadState::kPreempted,
                       .wait = {.run_queue_ns = 4 * kMs},
                       .weight = {.run_queue_ns = 4 * kMs},
                       .stack_borrowed = true,
                       .stack = MakeStack({"earlier"}),
                       .throttled = true});
  main_.Pass({.run_queue_ns = 4 * kMs});
  main_.Run(5 * kMs, MakeStack({"a"}));
  main_.Wait({0, 1000, 1000}, {0, kMs, kMs}, MakeStack({"short"}));
  main_.Mark(Kind::kEnd);
  EXPECT_EQ(Find(out_.steps.at(0), "earlier").wall_ns, 0);
  EXPECT_EQ(Find(out_.steps.at(0), "a").wall_ns, 9 * kMs);
  EXPECT_EQ(Find(out_.steps.at(0), "short").wall_ns, 2000);
  EXPECT_EQ(out_.steps.at(0).reasons[static_cast<size_t>(Reason::kThrottled)], 4 * kMs);
}

TEST_F(TimelineTest, TimeWithoutASampleSaysSo) {
  timeline_.Add(StepMark{.thread = main_.id, .at = main_.now, .scope = MakeStack({"step"})});
  main_.Pass({.cpu_ns = 500});
  main_.Mark(Kind::kEnd);
  EXPECT_EQ(Find(out_.steps.at(0), "[not sampled]").self_cpu_ns, 500);
  EXPECT_EQ(Find(out_.steps.at(0), "step").cpu_ns, 500);
}

TEST_F(TimelineTest, StepsNestAndAreNumberedInStartOrder) {
  main_.Mark(Kind::kBegin, 0);
  main_.Mark(Kind::kBegin, 0);
  main_.Mark(Kind::kBegin, 1);
  main_.Run(kMs, MakeStack({"f"}));
  for (const uint32_t series : {1, 0, 0}) main_.Mark(Kind::kEnd, series);
  ASSERT_EQ(out_.steps.size(), 3);
  EXPECT_EQ(out_.steps[0].depth, 2);
  EXPECT_EQ(out_.steps[0].parent.value_or(StepRef()).index, 1);
  EXPECT_EQ(out_.steps[2].id.index, 0);
  EXPECT_EQ(Find(out_.steps[2], "f").cpu_ns, kMs);
  EXPECT_EQ(out_.masks, std::vector<uint32_t>{3});
}

TEST_F(TimelineTest, TheEndOfAThreadDecidesItsOpenSteps) {
  int32_t tid = 10;
  for (const auto& [wait_status, failure] : std::map<int, std::string>{
           {0, ""}, {11, "killed by signal 11"}, {3 << 8, "exit status 3"}}) {
    Actor thread(timeline_, ++tid);
    thread.Mark(Kind::kArrival);
    thread.Exit(wait_status);
    EXPECT_EQ(out_.steps.back().status,
              failure.empty() ? StepStatus::kUnfinished : StepStatus::kFailed);
    EXPECT_EQ(out_.steps.back().failure, failure);
  }
}

TEST_F(TimelineTest, HelpersAreKeptApartFromTheStepsOwnTime) {
  Actor helper(timeline_, 2);
  main_.Mark(Kind::kBegin);
  helper.Run(kMs, MakeStack({"decode"}));
  main_.Pass({.blocked_ns = kMs});
  main_.Mark(Kind::kEnd);
  const Step& step = out_.steps.at(0);
  EXPECT_EQ(step.time.cpu_ns, 0);
  EXPECT_EQ(step.other_threads.at(0).functions.at(0).function->name, "decode");
}

TEST_F(TimelineTest, OnlyALongFragmentFromBeforeTheAttachIsKept) {
  for (const int64_t length : {kMs, 2000 * kMs}) {
    timeline_.Add(StepMark{.thread = main_.id, .at = main_.now, .began_before_attach = true});
    main_.Pass({.blocked_ns = length});
    main_.Mark(Kind::kEnd);
  }
  ASSERT_EQ(out_.steps.size(), 1);
  EXPECT_EQ(out_.steps[0].id.index, 0);
  EXPECT_EQ(out_.steps[0].time.blocked_ns, 2000 * kMs);
}

TEST_F(TimelineTest, LossMarksOnlyTheStepsThatItTouches) {
  main_.Mark(Kind::kArrival);
  timeline_.Add(Gap{.start_ns = main_.now.time_ns, .end_ns = main_.now.time_ns + 15 * kMs});
  for (int i = 0; i < 3; ++i) {
    main_.Pass({.cpu_ns = 10 * kMs});
    main_.Mark(Kind::kArrival);
  }
  EXPECT_TRUE(out_.steps.at(0).incomplete && out_.steps.at(1).incomplete);
  EXPECT_FALSE(out_.steps.at(2).incomplete);
}

//   |--cpu--|------------wait------------|-cpu-|
//   0       4     10         20         26    29
TEST(Windows, AWaitAcrossEdgesIsSplit) {
  Collected out;
  Timeline timeline(TimeWindows{.length_ns = 10 * kMs, .pid = 1}, &out);
  Actor main(timeline, 1);
  main.Run(4 * kMs, MakeStack({"compute"}));
  timeline.Add(ClockReading{main.id, main.now.After({.blocked_ns = 7 * kMs}), false});
  EXPECT_TRUE(out.steps.empty()) << "the wait's stack is not known yet";
  main.Wait({.blocked_ns = 22 * kMs}, {.blocked_ns = 22 * kMs}, MakeStack({"sleep"}));
  main.Run(3 * kMs, MakeStack({"compute"}));
  main.Exit(0);
  ASSERT_EQ(out.steps.size(), 3);
  EXPECT_EQ(out.steps[0].time, (TimeSplit{4 * kMs, 0, 6 * kMs}));
  EXPECT_EQ(Find(out.steps[1], "sleep").wall_ns, 10 * kMs);
  EXPECT_EQ(out.steps[2].time, (TimeSplit{3 * kMs, 0, 6 * kMs}));
  EXPECT_EQ(out.steps[2].status, StepStatus::kUnfinished);
}

TEST(Windows, AreNoPartOfTheNestingOfSteps) {
  Collected out;
  Timeline timeline(TimeWindows{.series = 1, .length_ns = 10 * kMs, .pid = 1}, &out);
  Actor main(timeline, 1);
  main.Mark(Kind::kBegin);
  main.Run(15 * kMs, MakeStack({"compute"}));
  main.Exit(0);
  ASSERT_EQ(out.steps.size(), 3);
  for (const Step& step : out.steps) EXPECT_TRUE(step.depth == 0 && !step.parent);
}

TEST_F(TimelineTest, AStepThatWasOpenWhileBoundariesWereLostIsNotExact) {
  main_.Mark(Kind::kBegin);
  timeline_.Add(
      Gap{.start_ns = main_.now.time_ns, .end_ns = main_.now.time_ns + kMs, .lost_other = 2});
  main_.Pass({.cpu_ns = 2 * kMs});
  main_.Mark(Kind::kEnd);
  EXPECT_TRUE(out_.steps.at(0).sampled_boundary);
  EXPECT_EQ(out_.steps.at(0).boundary_error_ns, kMs);
}

TEST_F(TimelineTest, OnlyStepsThatHoldAPauseOfTheirOwnWatchpointsAreSampled) {
  const auto after = [&](int64_t ms) { return main_.now.time_ns + ms * kMs; };
  main_.Mark(Kind::kBegin, 1);
  main_.Mark(Kind::kBegin);
  main_.Mark(Kind::kBegin);
  timeline_.Add(WatchPause{.pid = 2, .time_ns = after(0)});
  timeline_.Add(WatchPause{.pid = 1, .time_ns = after(2)});
  main_.Pass({.cpu_ns = kMs});
  main_.Mark(Kind::kEnd);  // A hit that was on its way.
  timeline_.Add(WatchPause{.pid = 1, .time_ns = after(4), .begins = false});
  main_.Pass({.cpu_ns = 9 * kMs});
  main_.Mark(Kind::kBegin);
  main_.Pass({.cpu_ns = kMs});
  main_.Mark(Kind::kEnd);
  main_.Mark(Kind::kEnd);
  main_.Mark(Kind::kEnd, 1);
  ASSERT_EQ(out_.steps.size(), 4);
  for (const int i : {0, 1, 2, 3}) EXPECT_EQ(out_.steps[i].sampled_boundary, i == 2) << i;
  EXPECT_EQ(out_.steps[2].boundary_error_ns, 3 * kMs);
}

TEST_F(TimelineTest, APauseOutlastsTheMainThread) {
  Actor worker(timeline_, 2);
  worker.Mark(Kind::kBegin);
  timeline_.Add(WatchPause{.pid = 1, .time_ns = worker.now.time_ns + kMs});
  main_.Exit(0);
  worker.Pass({.cpu_ns = 5 * kMs});
  worker.Exit(0);
  EXPECT_TRUE(out_.steps.at(0).sampled_boundary);
}

TEST_F(TimelineTest, AHitEndsAPause) {
  main_.Mark(Kind::kArrival);
  timeline_.Add(WatchPause{.pid = 1, .time_ns = main_.now.time_ns + kMs});
  for (int pass = 0; pass < 2; ++pass) {
    main_.Pass({.cpu_ns = 5 * kMs});
    main_.Mark(Kind::kArrival);
  }
  EXPECT_TRUE(out_.steps.at(0).sampled_boundary);
  EXPECT_FALSE(out_.steps.at(1).sampled_boundary);
}

TEST(Property, SelfTimesAddUpForAnyEvents) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const auto upto = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    Collected out;
    Timeline timeline(
        TimeWindows{.series = 2, .length_ns = seed == 0 ? 9000 * kMs : 7 * kMs, .pid = 1}, &out);
    Actor main(timeline, 1);
    for (int i = 0; i < 2000; ++i) {
      const StackPtr stack = MakeStack({"main", std::to_string(upto(2000))});
      const TimeSplit wait{0, upto(kMs), 1 + upto(9 * kMs)};
      main.Pass({upto(9999), upto(999), upto(999)});
      if (upto(2) == 0) main.Run(upto(kMs), stack);
      if (upto(3) == 0) main.Wait(wait, upto(2) == 0 ? wait : TimeSplit{0, 333, kMs}, stack);
      if (upto(4) == 0) main.Mark(static_cast<Kind>(upto(3) % 2 + (i % 7 == 0 ? 0 : 1)), upto(2));
    }
    main.Exit(0);
    ASSERT_GT(out.steps.size(), 100);
    for (const Step& step : out.steps) {
      int64_t wall = 0;
      int64_t cpu = 0;
      for (const FunctionTime& time : step.functions) {
        wall += time.self_wall_ns;
        cpu += time.self_cpu_ns;
        ASSERT_LE(time.wall_ns, step.time.wall_ns());
      }
      ASSERT_LE(step.functions.size(), 512);
      ASSERT_EQ(wall, step.time.wall_ns()) << "seed " << seed;
      ASSERT_EQ(cpu, step.time.cpu_ns) << "seed " << seed;
    }
  }
}

TEST(Timeline, EndsInterleavedStepsByTheirTokens) {
  Collected out;
  Timeline timeline(std::nullopt, &out);
  Actor actor(timeline, 1);
  const auto mark = [&](Kind kind, uint64_t token) {
    timeline.Add(StepMark{
        .thread = actor.id, .at = actor.now, .kind = kind, .token = token, .interleaved = true});
    actor.Pass({.blocked_ns = kMs});
  };
  mark(Kind::kBegin, 7);
  mark(Kind::kBegin, 8);
  mark(Kind::kEnd, 7);
  actor.Pass({.blocked_ns = 5 * kMs});
  mark(Kind::kEnd, 8);
  ASSERT_EQ(out.steps.size(), 2);
  EXPECT_EQ(out.steps[0].time.wall_ns(), 2 * kMs);
  EXPECT_EQ(out.steps[1].time.wall_ns(), 7 * kMs);
  EXPECT_FALSE(out.steps[1].parent.has_value());
}

TEST(Timeline, GivesAPastStepTheSamplesOfItsTime) {
  Collected out;
  Timeline timeline(std::nullopt, &out);
  Actor actor(timeline, 1);
  actor.Mark(Kind::kExpect);
  actor.Run(10 * kMs, MakeStack({"main", "before"}));
  actor.Wait({.blocked_ns = 30 * kMs}, {.blocked_ns = 30 * kMs}, MakeStack({"main", "wait"}));
  actor.Run(5 * kMs, MakeStack({"main", "work"}));
  const auto past = [&](int64_t wall_ns, std::optional<int64_t> cpu_ns) {
    timeline.Add(StepMark{.thread = actor.id,
                          .at = actor.now,
                          .kind = Kind::kPast,
                          .past_wall_ns = wall_ns,
                          .past_cpu_ns = cpu_ns});
    return out.steps.back();
  };
  const Step step = past(25 * kMs, std::nullopt);
  EXPECT_EQ(step.time, (TimeSplit{.cpu_ns = 5 * kMs, .blocked_ns = 20 * kMs}));
  EXPECT_EQ(Find(step, "wait").wall_ns, 20 * kMs);
  EXPECT_EQ(Find(step, "before").wall_ns, 0);
  // The CPU time of a whole process can be more than the wall time.
  EXPECT_EQ(past(4 * kMs, 9 * kMs).time, TimeSplit{.cpu_ns = 4 * kMs});
}

TEST_F(TimelineTest, UnknownPassesAreAGapAndLeaveNoHoleAmongTheIndexes) {
  const auto pass = [&](int64_t job_index) {
    timeline_.Add(StepMark{.thread = main_.id,
                           .at = main_.now,
                           .kind = Kind::kArrival,
                           .series = 2,
                           .job_index = job_index,
                           .outer_index = 1});
    main_.Pass({.cpu_ns = kMs});
  };
  pass(10);
  pass(11);
  main_.Mark(Kind::kUncounted, 2);
  pass(40);
  main_.Mark(Kind::kEnd, 2);
  ASSERT_EQ(out_.steps.size(), 2);
  EXPECT_EQ(out_.steps[1].id.index, 1);
  EXPECT_EQ(out_.steps[1].job_index, 40);
  EXPECT_EQ(out_.steps[1].outer_index, 1);
  const Gap& gap = out_.gaps.at(0);
  EXPECT_EQ(std::tuple(gap.cause, gap.tid, gap.series, gap.start_ns, gap.end_ns),
            std::tuple(Gap::Cause::kPassesUnknown, 1, 2U, 1001 * kMs, 1002 * kMs));
}

TEST_F(TimelineTest, AnIndexThatIsInUseIsNotGivenBack) {
  Actor other(timeline_, 2);
  timeline_.Add(StepMark{.thread = other.id, .at = other.now, .began_before_attach = true});
  main_.Mark(Kind::kBegin);
  other.Mark(Kind::kUncounted);
  main_.Mark(Kind::kArrival);
  // This step is a parent before it is dropped.
  main_.Mark(Kind::kBegin, 1);
  main_.Mark(Kind::kEnd, 1);
  main_.Mark(Kind::kUncounted);
  main_.Mark(Kind::kBegin);
  main_.Mark(Kind::kEnd);
  EXPECT_EQ(out_.steps.at(1).parent.value_or(StepRef()).index, 1);
  EXPECT_EQ(out_.steps.at(2).id.index, 2);
}

// Plays threads side by side. As the collector does, it reports a long wait once a second.
class FollowingWindows : public testing::Test {
 protected:
  void Play(int64_t ms, const std::vector<Actor*>& working, const std::vector<Actor*>& waiting) {
    const auto report_waits = [&] {
      for (Actor* actor : waiting) {
        const TimeSplit wait{.blocked_ns = now_ns_ - actor->now.time_ns};
        timeline_.Add(Sample{actor->id,
                             actor->now,
                             ThreadState::kSleeping,
                             wait,
                             wait,
                             true,
                             false,
                             -1,
                             {},
                             stack_});
        actor->Pass(wait);
      }
    };
    for (int64_t done = 10; done <= ms; done += 10) {
      now_ns_ += 10 * kMs;
      for (Actor* actor : working) {
        actor->Pass({.cpu_ns = 10 * kMs});
        timeline_.Add(Sample{.thread = actor->id,
                             .at = actor->now,
                             .weight = {.cpu_ns = 10 * kMs},
                             .stack = stack_});
      }
      if (done % 1000 == 0 || done == ms) report_waits();
    }
  }
  // The thread of each window in turn, with repeats left out.
  std::vector<int32_t> Holders() const {
    std::vector<int32_t> tids;
    for (const Step& step : out_.steps) {
      if (tids.empty() || tids.back() != step.thread.tid) tids.push_back(step.thread.tid);
    }
    return tids;
  }

  const StackPtr stack_ = MakeStack({"f"});
  int64_t now_ns_ = 1000 * kMs;
  Collected out_;
  Timeline timeline_{TimeWindows{.length_ns = 1000 * kMs, .pid = 1, .give_way = true}, &out_};
  Actor main_{timeline_, 1};
};

TEST_F(FollowingWindows, GoFromALauncherToTheThreadThatItStartedAndNotToACompiler) {
  Actor compiler(timeline_, 2, "C2 CompilerThre");
  Actor java(timeline_, 3, "java");
  Actor helper(timeline_, 4, "pool-1-thread-1");
  Play(4000, {&compiler, &helper, &java}, {&main_});
  EXPECT_EQ(Holders(), std::vector{3});
  EXPECT_EQ(out_.steps.at(0).id.index, 0);
  EXPECT_EQ(out_.steps.at(0).time.cpu_ns, 1000 * kMs);
}

TEST_F(FollowingWindows, GoToAScriptsChildAndBackWithoutOverlap) {
  Actor child(timeline_, 2, "job", /*pid=*/2);
  Play(3500, {&child}, {&main_});
  child.Exit(0);
  Play(3000, {}, {&main_});
  EXPECT_EQ(Holders(), (std::vector{2, 1}));
  for (size_t i = 1; i < out_.steps.size(); ++i)
    EXPECT_GE(out_.steps[i].start_ns,
              out_.steps[i - 1].start_ns + out_.steps[i - 1].time.wall_ns());
}

TEST_F(FollowingWindows, StayIfAllWaitOrIfTheMainThreadWorksToo) {
  Actor other(timeline_, 2);
  Play(3000, {}, {&main_, &other});
  Play(3000, {&main_, &other}, {});
  EXPECT_EQ(Holders(), std::vector{1});
  EXPECT_EQ(out_.steps.size(), 6);
}

TEST_F(FollowingWindows, SettleOnAThreadThatWorksAndWaitsInTurn) {
  Actor other(timeline_, 2);
  for (int round = 0; round < 20; ++round) {
    Play(1600, {&other}, {&main_});
    Play(800, {&main_}, {&other});
  }
  EXPECT_GE(out_.steps.size(), 40);
  EXPECT_EQ(Holders().back(), 1);
}

TEST(Windows, ThatWereAskedForStayOnTheMainThread) {
  Collected out;
  Timeline timeline(TimeWindows{.length_ns = 10 * kMs, .pid = 1}, &out);
  Actor main(timeline, 1);
  Actor worker(timeline, 2);
  for (int i = 0; i < 100; ++i) worker.Run(kMs, MakeStack({"work"}));
  main.Wait({.blocked_ns = 100 * kMs}, {.blocked_ns = 100 * kMs}, MakeStack({"join"}));
  EXPECT_EQ(out.steps.size(), 9);
  for (const Step& step : out.steps) EXPECT_EQ(step.thread.tid, 1);
}

}  // namespace
}  // namespace stepscope
