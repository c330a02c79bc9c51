// What findings, single steps and differences are put down to.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "analysis/difference.h"
#include "analysis/step_explanations.h"
#include "analysis/test_scene.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using F = v1::Finding;
using enum v1::Reason;

constexpr int32_t kMain = ScriptedRun::kMain;

TEST(Waits, TimeBeforeAWakersBirthGoesToItsCreator) {
  Scene scene;
  scene.run.AddThread(200, 200, kMain);
  scene.Steps(100, [&](int i) {
    scene.run.Do(200, "work;get", REASON_PIPE, 25, kMain);
    if (i % 25 != 24) return;
    scene.run.Do(200, "work;build_index", REASON_CPU, 395);
    scene.run.StartThread(300 + i, 200);
    scene.run.Do(300 + i, "feed;send", REASON_CPU, 5);
    scene.run.Do(200, "work;get", REASON_PIPE, 5, kMain);
    scene.run.Do("main;next", REASON_PIPE, 400, 300 + i);
  });
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.culprit().function(), "build_index");
  EXPECT_NEAR(finding.chain(1).wall_ns(), 395e6, 1e6);
}

TEST(Waits, ShortOnesGoToTheirWakersWorkThoughFewHoldASampleOfIt) {
  Scene scene;
  scene.run.AddThread(200, kMain);
  for (int task = 0; task < 2000; ++task) {
    // One sample stands for ten tasks.
    scene.run.Do(200, "work;reduce", REASON_CPU, 1).set_cpu_ns(task % 10 == 9 ? 10'000'000 : 0);
    scene.run.Do("main;gather", REASON_LOCK, 1, 200);
    scene.run.Do("main;schedule", REASON_CPU, 2);
    scene.run.Do(200, "work;get", REASON_LOCK, 2, kMain);
    if (task % 8 == 7) scene.run.EndStep();
  }
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.culprit().function(), "reduce") << finding.text();
}

// Two workers compute while a library polls for their results.
F PoolFinding(double second_workers_ms, uint32_t cpus) {
  Scene scene;
  for (const int32_t worker : {200, 201})
    scene.run.AddThread(worker, worker, kMain).set_allowed_cpu_count(cpus);
  scene.run.set_edit([&](v1::Step& step) {
    step.set_other_cpu_ns(std::llround((200 + second_workers_ms) * 1e6));
  });
  for (int step = 0; step < 30; ++step) {
    scene.run.Do(200, "work@site-packages/pool/worker.py;fit", REASON_CPU, 200);
    scene.run.Do(201, "work@site-packages/pool/worker.py;fit", REASON_CPU, second_workers_ms);
    if (second_workers_ms < 200)
      scene.run.Do(201, "work@site-packages/pool/worker.py;get@queue.py", REASON_PIPE,
                   200 - second_workers_ms);
    for (int poll = 0; poll < 20; ++poll)
      scene.run.Do("main;retrieve@site-packages/pool/main.py", REASON_SLEEP, 10);
    scene.run.EndStep();
  }
  return scene.OnlyFinding();
}

TEST(Waits, ALibrarysSleepIsNotBlamedOnAnUnrelatedProcess) {
  Scene scene;
  scene.run.AddThread(200, 200, kMain);
  for (int step = 0; step < 30; ++step) {
    scene.run.Do(200, "index", REASON_CPU, 20);
    scene.run.Do("main;back_off@site-packages/client/retry.py", REASON_SLEEP, 20);
    scene.run.EndStep();
  }
  EXPECT_THAT(scene.Findings(), IsEmpty());
}

TEST(Waits, APoolThatSetsThePaceIsToldWhetherMoreWorkersWouldHelp) {
  EXPECT_EQ(PoolFinding(200, 8).culprit().function(), "fit");
  EXPECT_THAT(
      PoolFinding(200, 8).text(),
      HasSubstr(
          "more of them would help, if each can be given an item: the job uses 2.0 of its 8 CPUs"));
  EXPECT_THAT(PoolFinding(200, 2).text(), HasSubstr("more of them would not help"));
  EXPECT_THAT(PoolFinding(80, 8).text(), HasSubstr("would not help: one is idle for 60%"));
}

TEST(Names, BothTheJobsLineAndTheLibrarysUnusualCallsAreGiven) {
  Scene scene;
  for (int i = 0; i < 100; ++i) {
    scene.run.Do("main;fit@site-packages/t.py;forward@site-packages/t.py", REASON_CPU, 20);
    if (i % 20 == 19)
      scene.run.Do(
          "main;fit@site-packages/t.py;wrapper@site-packages/t.py;checkpoint@site-packages/"
          "t.py;dump@site-packages/t.py",
          REASON_CPU, 200);
    scene.run.EndStep();
  }
  EXPECT_THAT(scene.OnlyFinding().text(),
              AllOf(HasSubstr("in dump (t.py:23), called from main (job.py:4) through checkpoint."),
                    Not(HasSubstr("wrapper"))));
}

TEST(SlowSteps, OneCauseOfAnySizeIsOneFindingThatSaysHowItChanges) {
  for (const auto& [delays, words] :
       {std::pair(std::vector{900, 60, 500, 70, 150, 80}, "is 60.0 ms to 900 ms slower"),
        {{20, 50, 110, 240, 500, 1000}, "grows, from 20.0 ms to 1.00 s"}}) {
    Scene scene;
    scene.Steps(120, [&, &ms = delays](int i) {
      if (i % 20 == 19) scene.run.Do("main;save", REASON_DISK, ms[i / 20]);
    });
    const F finding = scene.OnlyFinding();
    EXPECT_EQ(finding.step_count(), 6);
    EXPECT_EQ(finding.period(), 20);
    EXPECT_THAT(finding.text(), HasSubstr(words));
  }
}

TEST(Levels, GrowthThatSlowsDownIsStillATrend) {
  Scene scene;
  scene.Steps(240, [&](int i) { scene.run.Do("main;append", REASON_CPU, 1 + std::sqrt(i)); });
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.kind(), F::KIND_TREND);
  EXPECT_EQ(finding.culprit().function(), "append");
}

TEST(Levels, AJumpIsAShiftAlthoughBothSidesDrift) {
  Scene scene;
  scene.Steps(240, [&](int i) {
    scene.run.Do("main;read", REASON_SOCKET, (i < 100 ? 1 : 20) + i / 500.0);
  });
  EXPECT_EQ(scene.OnlyFinding().kind(), F::KIND_SHIFT);
}

TEST(WholeRun, LongPausesBetweenStepsAreAFindingAndWaitingForWorkIsNot) {
  for (const v1::Reason reason : {REASON_SLEEP, REASON_SOCKET}) {
    Scene scene;
    for (int epoch = 0; epoch < 3; ++epoch) {
      scene.Steps(200, [](int) {});
      for (int second = 0; second < 5; ++second) {
        scene.run.Do("main;save", reason, 1000);
        scene.run.LeaveOutsideSteps();
        scene.run.Seal();
      }
    }
    const std::vector<F> findings = scene.Findings();
    const v1::Coverage coverage = scene.renewals.back().coverage();
    EXPECT_EQ(coverage.steps_ns(), 15'000'000'000);
    EXPECT_EQ(coverage.between_ns(), 10'000'000'000);
    EXPECT_EQ(coverage.after_ns(), 5'000'000'000);
    ASSERT_EQ(findings.size(), reason == REASON_SLEEP ? 1 : 0);
    for (const F& finding : findings)
      EXPECT_THAT(finding.text(), AllOf(HasSubstr("(40%) pass between steps, in 2 pauses"),
                                        HasSubstr("sleeping in save")));
  }
}

TEST(WholeRun, WithNothingIrregularTheFirstFindingSaysWhatDominatesAndIsNoNews) {
  Scene scene;
  scene.Steps(100, [](int) {});
  scene.run.End();
  EXPECT_THAT(scene.renewals.back().findings().at(0).text(),
              HasSubstr("For 20.0 ms of that (80%) it is using the CPU in burn"));
  EXPECT_THAT(scene.renewals.back().raised(), IsEmpty());
}

TEST(Idle, AServerAndItsMasterAreNotStuck) {
  Scene scene;
  scene.run.AddThread(200, 200, kMain);
  for (int second = 0; second < 6; ++second) {
    scene.run.Do("main;supervise", REASON_LOCK, 1000).mutable_wait()->set_ongoing(true);
    v1::Wait& wait = *scene.run.Do(200, "serve", REASON_SOCKET, 1000).mutable_wait();
    wait.set_ongoing(true);
    wait.set_syscall(SYS_accept4);
    scene.run.Seal();
  }
  EXPECT_THAT(scene.Findings(), IsEmpty());
}

TEST(Idle, AShortLookAtOneSleepIsNoStuckJob) {
  Scene scene;
  scene.run.Do("main;nap", REASON_SLEEP, 600).mutable_wait()->set_ongoing(true);
  EXPECT_THAT(scene.Findings(), IsEmpty());
}

TEST(SingleSteps, HaveTheFiguresAndTheCulpritOfTheirFinding) {
  Scene scene;
  scene.Steps(600, [&](int i) {
    if (i == 300) scene.run.Do("main;save", REASON_DISK, 740);
    if (i == 300) scene.run.Do("main;save", REASON_RUN_QUEUE, 30);
  });
  const F finding = scene.OnlyFinding();
  const RunState& state = scene.analyzer.state();
  const v1::StepExplanation step = ExplainSingleSteps(state, *state.main_series()).at(300);
  EXPECT_EQ(step.culprit().function(), finding.culprit().function());
  EXPECT_EQ(step.usual_ns(), finding.typical_ns());
  EXPECT_EQ(step.extra_ns(), finding.extra_ns());
  EXPECT_EQ(step.queued_ns(), 30'000'000);
  EXPECT_EQ(step.functions(0).after_ns(), 740'000'000);
}

// Each run has jitter, a checkpoint and a slow start. `extra` adds to the second's steps.
absl::StatusOr<v1::Difference> DiffOf(int seed, const std::function<void(ScriptedRun&)>& extra,
                                      const std::function<void(v1::Series&)>& rename = nullptr) {
  const auto paths = std::make_shared<CodePaths>();
  std::array<Scene, 2> scenes{Scene(paths), Scene(paths)};
  std::mt19937 random(seed);
  if (rename) rename(*scenes[1].run.run().mutable_series(0));
  for (Scene& scene : scenes) {
    const bool is_second = &scene == &scenes[1];
    scene.Steps(200, [&](int i) {
      scene.run.Do("main;train;burn", REASON_CPU,
                   0.01 + std::exponential_distribution(0.5)(random));
      if (i < (is_second ? 6 : 1)) scene.run.Do("main;compile", REASON_CPU, 400);
      if (i % 30 == 29) scene.run.Do("main;save", REASON_DISK, 100);
      if (is_second) extra(scene.run);
    });
    scene.run.End();
  }
  return CompareRuns({scenes[0].analyzer.state(), "a"}, {scenes[1].analyzer.state(), "b"}, "");
}

TEST(Difference, WarmUpAndNoiseAreNoChangeAndTenPercentIs) {
  for (int seed = 0; seed < 10; ++seed) {
    const v1::Difference same = *DiffOf(seed, [](ScriptedRun&) {});
    EXPECT_EQ(same.after().warm_up_count(), 6);
    EXPECT_LT(std::abs(same.change()), 0.04);
    EXPECT_THAT(same.findings(), IsEmpty());
    const v1::Difference slower =
        *DiffOf(seed, [](ScriptedRun& run) { run.Do("main;augment", REASON_CPU, 3); });
    EXPECT_EQ(slower.verdict(), v1::Difference::VERDICT_SLOWER);
    EXPECT_EQ(slower.findings().at(0).culprit().function(), "augment");
  }
}

// Runs of these lengths, in which `step` is given the run's number and the step's.
v1::Difference DiffOfRuns(std::array<int, 2> lengths,
                          const std::function<void(ScriptedRun&, int, int)>& step) {
  const auto paths = std::make_shared<CodePaths>();
  std::array<Scene, 2> scenes{Scene(paths), Scene(paths)};
  for (const int run : {0, 1}) {
    scenes[run].Steps(lengths[run], [&](int i) { step(scenes[run].run, run, i); });
    scenes[run].run.End();
  }
  return *CompareRuns({scenes[0].analyzer.state(), "a"}, {scenes[1].analyzer.state(), "b"}, "");
}

TEST(Difference, TwoCheckpointsThatHaveBecomeSlowAreARegression) {
  const v1::Difference difference = DiffOfRuns({400, 400}, [](ScriptedRun& run, int number, int i) {
    if (i % 200 == 150) run.Do("main;save", REASON_DISK, number == 0 ? 100 : 1500);
  });
  EXPECT_EQ(difference.verdict(), v1::Difference::VERDICT_SLOWER);
}

TEST(Difference, OneNewLongStallIsNotCalledNoise) {
  const v1::Difference difference = DiffOfRuns({200, 200}, [](ScriptedRun& run, int number, int i) {
    if (number == 1 && i == 100) run.Do("main;retry", REASON_SLEEP, 9000);
  });
  EXPECT_EQ(difference.verdict(), v1::Difference::VERDICT_UNKNOWN);
  EXPECT_EQ(difference.findings().at(0).culprit().function(), "retry");
}

TEST(Difference, ARunThatEndsInTheMiddleOfAPeriodIsNoChange) {
  const v1::Difference difference =
      DiffOfRuns({480, 400}, [](ScriptedRun& run, int /*number*/, int i) {
        if (i % 100 == 99) run.Do("main;save", REASON_DISK, 2000);
      });
  EXPECT_EQ(difference.verdict(), v1::Difference::VERDICT_SAME);
}

TEST(SlowSteps, TwoHooksOfOneDispatcherAreTwoFindings) {
  Scene scene;
  scene.Steps(400, [&](int i) {
    if (i % 20 == 7) scene.run.Do("main;run_hooks;flush", REASON_DISK, 80);
    if (i % 50 == 13) scene.run.Do("main;run_hooks;upload", REASON_SLEEP, 120);
  });
  const std::vector<F> findings = scene.Findings();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].period(), 20);
  EXPECT_EQ(findings[0].culprit().function(), "flush");
  EXPECT_EQ(findings[1].period(), 50);
  EXPECT_EQ(findings[1].culprit().function(), "upload");
}

TEST(Difference, ABusierHostIsNoRegression) {
  EXPECT_EQ(
      DiffOf(1, [](ScriptedRun& run) { run.Do("main;train", REASON_RUN_QUEUE, 10); })->verdict(),
      v1::Difference::VERDICT_SAME);
}

// Steps of three functions, on a host whose CPU is so many times slower. `slowness` and `work` are
// given the run's number; `work` also has the function's name and gives its time on a fast host.
v1::Difference DiffOnHost(const std::function<double(int, int)>& slowness, bool gauge_sees_it,
                          const std::function<double(int, const std::string&)>& work) {
  const auto paths = std::make_shared<CodePaths>();
  std::array<Scene, 2> scenes{Scene(paths), Scene(paths)};
  for (const int number : {0, 1}) {
    ScriptedRun& run = scenes[number].run;
    for (int i = 0; i < 600; ++i) {
      for (const std::string name : {"forward", "backward", "augment"}) {
        const double ms = work(number, name) * slowness(number, i);
        if (ms == 0) continue;
        run.Do("main;" + name + ";compute", REASON_CPU, ms)
            .set_gauge_ns(std::lround(500 * (gauge_sees_it ? slowness(number, i) : 1)));
      }
      run.EndStep();
    }
    run.End();
  }
  return *CompareRuns({scenes[0].analyzer.state(), "a"}, {scenes[1].analyzer.state(), "b"}, "");
}

double UsualWork(int /*run*/, const std::string& name) { return name == "augment" ? 0 : 4; }
// The host is slow for a fifth of the first run, and for most of the second.
double ChangingSlowness(int run, int step) { return (step < 120) == (run == 0) ? 1.7 : 1; }

TEST(Difference, AHostThatTheGaugeShowsToBeSlowerIsNoRegression) {
  const v1::Difference difference = DiffOnHost(ChangingSlowness, true, UsualWork);
  EXPECT_NEAR(difference.change(), 0, 0.02);
  EXPECT_EQ(difference.verdict(), v1::Difference::VERDICT_SAME);
}

TEST(Difference, CodeThatIsSlowerThroughoutIsToldFromASlowerHost) {
  const v1::Difference difference = DiffOnHost(
      ChangingSlowness, true,
      [](int run, const std::string& name) { return UsualWork(run, name) * (1 + 0.3 * run); });
  EXPECT_NEAR(difference.change(), 0.3, 0.02);
  EXPECT_EQ(difference.verdict(), v1::Difference::VERDICT_SLOWER);
}

TEST(Difference, ANewFunctionIsFoundThoughTheWholeSecondRunIsFaster) {
  const v1::Difference difference = DiffOnHost(
      [](int run, int) { return run == 0 ? 1.25 : 1; }, false,
      [](int run, const std::string& name) { return name == "augment" ? 0.8 * run : 4; });
  EXPECT_NEAR(difference.change(), 0.1, 0.01);
  EXPECT_THAT(difference.findings().at(0).text(), HasSubstr("augment"));
}

// A steady loop can beat against the timer, which shifts samples from one function to the next.
TEST(Difference, ANewFunctionIsNamedBeforeOneThatHasOnlyGainedAnothersSamples) {
  const v1::Difference difference =
      DiffOnHost([](int, int) { return 1; }, true,
                 [](int run, const std::string& name) {
                   return name == "augment" ? 0.8 * run : name == "forward" ? 4.0 + run : 4.0 - run;
                 });
  EXPECT_THAT(difference.findings().at(0).text(), HasSubstr("augment"));
}

TEST(Difference, ANewFunctionThatSparesTheOnlyOtherItsWorkIsAGain) {
  const v1::Difference difference =
      DiffOnHost([](int, int) { return 1; }, true,
                 [](int run, const std::string& name) {
                   return name == "augment" ? 0.8 * run : name == "forward" ? 8 - 2.0 * run : 0;
                 });
  EXPECT_NEAR(difference.change(), -0.15, 0.01);
}

TEST(Difference, UnlikeStepsAreRefused) {
  const auto difference = DiffOf(
      1, [](ScriptedRun&) {}, [](v1::Series& series) { series.set_kind(v1::Series::KIND_CALL); });
  EXPECT_THAT(difference.status().ToString(), HasSubstr("b has no steps like 'step'"));
}

TEST(MemoryReasons, SlowStepsThatAreHalfPageFaultsAreOneFinding) {
  Scene scene;
  scene.Steps(200, [&](int i) {
    if (i % 10 != 9) return;
    scene.run.Do("main;refill", v1::REASON_CPU, i % 20 == 9 ? 30 : 70);
    scene.run.Do("main;refill", v1::REASON_PAGE_FAULT, i % 20 == 9 ? 70 : 30);
  });
  const v1::Finding finding = scene.OnlyFinding();
  EXPECT_EQ(finding.period(), 10);
  EXPECT_EQ(finding.culprit().function(), "refill");
  EXPECT_EQ(finding.chain(0).wall_ns(), 100'000'000);
}

TEST(MemoryReasons, ALittlePressureIsABottleneckWithItsOwnAdvice) {
  const std::pair<v1::Reason, const char*> cases[] = {{v1::REASON_RECLAIM, "memory limit"},
                                                      {v1::REASON_COMPACTION, "huge"},
                                                      {v1::REASON_SWAP, "fit in RAM"}};
  for (const auto& [reason, advice] : cases) {
    Scene scene;
    scene.Steps(100, [&](int) { scene.run.Do("main;train", reason, 3); });
    const v1::Finding finding = scene.OnlyFinding();
    EXPECT_EQ(finding.reason(), reason);
    EXPECT_NE(finding.advice().find(advice), std::string::npos) << finding.advice();
  }
}

}  // namespace
}  // namespace stepscope
