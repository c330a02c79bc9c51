#include "analysis/analyzer.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "analysis/conclusions.h"
#include "analysis/difference.h"
#include "analysis/slow_steps.h"
#include "analysis/test_scene.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using F = v1::Finding;
using enum v1::Reason;

constexpr int32_t kMain = ScriptedRun::kMain;

TEST(SlowSteps, AnyPeriodIsFoundWithTheOutermostFunctionThatIsSpecialToIt) {
  for (const int period : {2, 3, 11, 37, 300}) {
    Scene scene;
    scene.Steps(1200, [&](int i) {
      if (i % period == period - 1) scene.run.Do("main;flush;retry;nap", REASON_SLEEP, 60);
    });
    const F finding = scene.OnlyFinding();
    EXPECT_EQ(finding.period(), period);
    EXPECT_EQ(finding.step_count(), 1200 / period);
    EXPECT_EQ(finding.step_indexes(0), period - 1);
    EXPECT_NEAR(finding.extra_ns(), 60e6, 1e3);
    EXPECT_THAT(finding.text(),
                HasSubstr("is sleeping in flush (job.py:5), which calls nap (job.py:3)."));
  }
}

TEST(SlowSteps, TwoCausesAreTwoFindingsAndTheCostlierComesFirst) {
  Scene scene;
  scene.Steps(400, [&](int i) {
    if (i % 7 == 3) scene.run.Do("main;log", REASON_SOCKET, 30);
    if (i % 50 == 49)
      scene.run.Do("main;save", REASON_DISK, 500).mutable_wait()->set_target("/data/model.pt");
  });
  const std::vector<F> findings = scene.Findings();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_THAT(findings[0].text(), AllOf(HasSubstr("Every 50th"), HasSubstr("disk in save"),
                                        HasSubstr("/data/model.pt")));
  EXPECT_THAT(findings[1].text(), AllOf(HasSubstr("Every 7th"), HasSubstr("socket in log")));
}

TEST(SlowSteps, SmallDelaysAreNotListedWithStallsInTheSameCode) {
  Scene scene;
  scene.Steps(200, [&](int i) {
    if (i % 25 == 24) scene.run.Do("main;load", REASON_PIPE, 400);
    if (i == 3 || i == 60 || i == 61 || i == 130) scene.run.Do("main;load", REASON_PIPE, 12);
  });
  const F finding = scene.Findings().at(0);
  EXPECT_THAT(finding.step_indexes(), ElementsAre(24, 49, 74, 99, 124, 149, 174, 199));
  EXPECT_NEAR(finding.extra_ns(), 400e6, 1e3);
}

TEST(SlowSteps, JitterIsNoFinding) {
  for (int seed = 0; seed < 20; ++seed) {
    Scene scene;
    std::mt19937 random(seed);
    std::exponential_distribution<double> jitter(1 / 3.0);
    scene.Steps(200, [&](int) {
      scene.run.Do("main;train;burn", REASON_CPU, 0.01 + jitter(random));
      if (random() % 50 == 0) scene.run.Do("main;read;nap", REASON_SLEEP, 20);
    });
    for (const F& finding : scene.Findings()) ADD_FAILURE() << finding.text();
  }
}

TEST(SlowSteps, WaitingForACpuIsNeverBlamedOnAFunction) {
  Scene scene;
  scene.Steps(200, [&](int i) {
    if (i % 10 == 5) scene.run.Do("main;train;burn", REASON_RUN_QUEUE, 80);
  });
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.kind(), F::KIND_CPU_SHORTAGE);
  EXPECT_EQ(finding.reason(), REASON_RUN_QUEUE);
  EXPECT_EQ(finding.step_indexes_size(), 20);
  EXPECT_THAT(finding.chain(), IsEmpty());
}

TEST(SlowSteps, AWaitIsFollowedThroughTheThreadsThatEndedIt) {
  Scene scene;
  scene.run.AddThread(200, 200, kMain);
  scene.run.AddThread(201, 200, kMain);
  scene.Steps(100, [&](int i) {
    scene.run.Do(200, "work;get", REASON_PIPE, 25, kMain);
    scene.run.Do(201, "feed", REASON_LOCK, i % 5 == 4 ? 325 : 25, 200);
    if (i % 5 != 4) return;
    scene.run.Do(200, "work;decode", REASON_CPU, 300);
    scene.run.Do("main;next", REASON_PIPE, 300, 201);
  });
  const F finding = scene.OnlyFinding();
  EXPECT_THAT(
      finding.text(),
      HasSubstr("It waits in next (job.py:4) for process 200, which is using the CPU in decode"));
  ASSERT_EQ(finding.chain_size(), 2);
  EXPECT_EQ(finding.chain(1).tid(), 200);
  EXPECT_NEAR(finding.chain(1).wall_ns(), 300e6, 1e3);
}

TEST(SlowSteps, AStepOfMinutesIsJudgedOnAllOfIt) {
  Scene scene;
  for (int step = 0; step < 8; ++step) {
    for (int second = 0; second < (step == 5 ? 160 : 60); ++second) {
      scene.run.Do(step == 5 && second < 100 ? "main;reindex" : "main;train", REASON_CPU, 1000);
      scene.run.LeaveOpen();
      scene.run.Seal();
    }
    scene.run.EndStep();
  }
  const F finding = scene.OnlyFinding();
  EXPECT_THAT(finding.text(), AllOf(HasSubstr("Step 5 is"), HasSubstr("in reindex")));
  EXPECT_NEAR(finding.chain(0).wall_ns(), 100e9, 1e9);
}

TEST(SlowSteps, PeriodsBearAMissedStepButNotChance) {
  EXPECT_EQ(PeriodOf({{10, 7}, {20, 1}, {9, 1}}), 10U);
  EXPECT_EQ(PeriodOf({{10, 2}, {3, 1}, {17, 1}, {41, 1}}), 0U);
  EXPECT_EQ(PeriodOf({{1, 9}}), 0U);
  EXPECT_EQ(PeriodOf({}), 0U);
}

TEST(Levels, ATrendHasItsTurnAndOnlyWhatGrows) {
  Scene scene;
  scene.Steps(2000, [&](int i) {
    scene.run.Do("main;scan", REASON_CPU, 1 + std::max(i - 1000, 0) / 25.0);
  });
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.kind(), F::KIND_TREND);
  EXPECT_THAT(finding.text(),
              AllOf(testing::ContainsRegex("from about step (9[0-9][0-9]|10[0-4][0-9]) on"),
                    HasSubstr("in scan")));
}

TEST(Levels, AShiftAndAnEpisodeAreNoSlowSteps) {
  for (const auto& [end, words] :
       {std::pair(200, "From about step 120 on,"), std::pair(160, "From about step 120 to 159,")}) {
    Scene scene;
    scene.Steps(200, [&, last = end](int i) {
      if (i >= 120 && i < last) scene.run.Do("main;read;fetch", REASON_DISK, 15);
    });
    const F finding = scene.OnlyFinding();
    EXPECT_EQ(finding.kind(), F::KIND_SHIFT);
    EXPECT_THAT(finding.text(),
                AllOf(HasSubstr(words), HasSubstr("15.0 ms more"), HasSubstr("disk in fetch")));
  }
}

TEST(Levels, StepsThatOnlyScatterHaveNoChangeAndATrueOneShowsThroughThem) {
  int invented = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const int count = 40 + 2 * seed;
    const auto shifts = [&](double later_ms) {
      Scene scene;
      std::mt19937 random(seed);
      std::uniform_real_distribution<double> ms(5, 95);
      scene.Steps(count, [&](int i) {
        scene.run.Do("main;read;fetch", REASON_DISK, ms(random) + (i < count / 2 ? 0 : later_ms));
      });
      return std::ranges::count(scene.Findings(), "level", [](const F& finding) {
        return finding.id().substr(finding.id().rfind('/') + 1);
      });
    };
    invented += static_cast<int>(shifts(0));
    EXPECT_EQ(shifts(75), 1) << seed;
  }
  EXPECT_LE(invented, 1);
}

TEST(Levels, AJumpAnywhereInAShortRunIsAShift) {
  for (int first = 10; first <= 20; ++first) {
    Scene scene;
    scene.Steps(32, [&](int i) {
      if (i >= first) scene.run.Do("main;read;fetch", REASON_DISK, 15);
    });
    EXPECT_EQ(scene.OnlyFinding().kind(), F::KIND_SHIFT) << first;
  }
}

TEST(Alarms, AHangIsRaisedOnceWhileItsStepIsOpenAndThenBecomesASlowStep) {
  Scene scene;
  scene.Steps(100, [](int) {});
  for (int second = 0; second < 5; ++second) {
    scene.run.Do("main;solve", REASON_CPU, 1000);
    scene.run.LeaveOpen();
    scene.run.Seal();
    EXPECT_EQ(AlertIn(scene.renewals.back()).empty(), second == 0);
  }
  EXPECT_THAT(AlertIn(scene.renewals.back()),
              AllOf(HasSubstr("Step 100 has been open"), HasSubstr("in solve")));
  scene.Steps(100, [](int) {});
  EXPECT_EQ(AlertIn(scene.renewals.back()), "");
  std::vector<std::string> raised;
  for (const v1::Analysis& analysis : scene.renewals)
    raised.insert(raised.end(), analysis.raised().begin(), analysis.raised().end());
  EXPECT_THAT(raised, ElementsAre("step/hang/100", "step/slow/solve"));
}

TEST(Alarms, RanksThatSpinAreStuckWhileTheOddOneWorks) {
  Scene scene;
  for (int rank = 0; rank < 4; ++rank)
    scene.run.AddThread(200 + rank, 200 + rank, kMain).set_rank(rank);
  for (int second = 0; second < 3; ++second) {
    for (int rank = 0; rank < 4; ++rank) {
      scene.run.Do(200 + rank, rank == 3 ? "main;evaluate" : "main;reduce",
                   rank == 3 ? REASON_CPU : REASON_SPIN, 1000);
    }
    scene.run.Seal();
  }
  const F finding = scene.Findings().at(0);
  EXPECT_EQ(finding.kind(), F::KIND_STUCK);
  EXPECT_EQ(finding.rank(), 3);
  EXPECT_THAT(finding.text(),
              AllOf(HasSubstr("Rank 3 is using the CPU in evaluate"),
                    HasSubstr("Ranks 0, 1 and 2 are waiting by spinning in reduce")));
}

TEST(Alarms, AJobThatPausesAgainAndAgainIsCalledStuckOnce) {
  Scene scene;
  for (int second = 0; second < 30; ++second) {
    if (second % 6 == 0) {
      scene.run.Do("serve;answer", REASON_CPU, 1000);
    } else {
      scene.run.Do("serve;accept", REASON_SOCKET, 1000).mutable_wait()->set_ongoing(true);
    }
    scene.run.Seal();
  }
  EXPECT_EQ(std::ranges::count(scene.renewals, 1, &v1::Analysis::raised_size), 1);
}

TEST(Alarms, AHeartbeatsStepsDoNotHideADeadlockButASlowServersAreProgress) {
  for (const int32_t ticking : {103, kMain}) {
    Scene scene;
    scene.run.run().mutable_series(0)->set_discovered(true);
    for (const int32_t tid : {101, 102, 103}) scene.run.AddThread(tid, kMain);
    for (int second = 0; second < 5; ++second) {
      for (const int32_t tid : {101, 102})
        scene.run.Do(tid, "transfer", REASON_LOCK, 1000).mutable_wait()->set_ongoing(true);
      scene.run.Do(ticking, "tick", REASON_SOCKET, 1000);
      scene.run.EndStep(ticking);
    }
    EXPECT_EQ(std::ranges::count(scene.Findings(), F::KIND_STUCK, &F::kind),
              ticking == kMain ? 0 : 1);
  }
}

TEST(Alarms, AMainThreadThatWaitsForAWorkingThreadIsNotStuck) {
  Scene scene;
  scene.run.AddThread(101, kMain);
  for (int second = 0; second < 5; ++second) {
    scene.run.Do("main;join", REASON_LOCK, 1000).mutable_wait()->set_ongoing(true);
    for (int i = 0; i < 50; ++i) scene.run.Do(101, "download", REASON_SOCKET, 20);
    scene.run.Seal();
  }
  EXPECT_THAT(scene.Findings(), IsEmpty());
}

TEST(Difference, NamesTheSlowerRunsExtraTimeEitherWayRound) {
  const auto paths = std::make_shared<CodePaths>();
  Scene fast(paths);
  Scene slow(paths);
  fast.Steps(50, [](int) {});
  slow.Steps(80, [&](int) { slow.run.Do("main;train;burn", REASON_THROTTLED, 40); });
  fast.run.End();
  slow.run.End();
  const F up =
      CompareRuns({fast.analyzer.state(), "a"}, {slow.analyzer.state(), "b"}, "")->findings(0);
  EXPECT_EQ(up.extra_ns(), 40'000'000);
  EXPECT_THAT(up.text(), AllOf(HasSubstr("second run is 40.0 ms slower"), HasSubstr("throttled")));
  EXPECT_EQ(CompareRuns({slow.analyzer.state(), "b"}, {fast.analyzer.state(), "a"}, "")
                ->findings(0)
                .extra_ns(),
            -40'000'000);
  EXPECT_THAT(CompareRuns({fast.analyzer.state(), "a"}, {Scene(paths).analyzer.state(), "b"}, "")
                  .status()
                  .ToString(),
              HasSubstr("b has no whole step"));
}

TEST(JobNumbers, FindingsGiveThemWithTheClockTimeAndKeepOurIndexes) {
  for (const bool restarts : {false, true}) {
    Scene scene;
    scene.run.run().set_utc_offset_seconds(3600);
    scene.run.set_edit([&](v1::Step& step) {
      const auto index = static_cast<int64_t>(step.index());
      step.set_job_index(restarts ? index % 25 : 5000 + index);
      step.set_outer_index(3 + index / 25);
    });
    scene.Steps(100, [&](int i) {
      if (i == 40) scene.run.Do("main;save", REASON_DISK, 900);
    });
    const F finding = scene.OnlyFinding();
    const std::string step = restarts ? "Step 15 of outer pass 4" : "Step 5040";
    EXPECT_THAT(finding.text(),
                AllOf(testing::StartsWith(step + " is 900 ms slower"),
                      testing::EndsWith(step + " began at 05:26:41.000 UTC+01:00.")));
    EXPECT_THAT(finding.step_indexes(), ElementsAre(40));
    EXPECT_EQ(finding.step_numbers(0).outer_index(), 4);
  }
}

TEST(JobNumbers, AShiftGivesThem) {
  Scene scene;
  scene.run.set_edit(
      [](v1::Step& step) { step.set_job_index(700 + static_cast<int64_t>(step.index())); });
  scene.Steps(200, [&](int i) {
    if (i >= 120 && i < 160) scene.run.Do("main;read;fetch", REASON_DISK, 15);
  });
  EXPECT_THAT(scene.OnlyFinding().text(),
              AllOf(HasSubstr("From about step 820 to 859,"), HasSubstr("Step 820 began at")));
}

void GiveErrors(Scene& scene, int64_t error_ns) {
  scene.run.set_edit([=](v1::Step& step) {
    step.set_boundary(v1::BOUNDARY_SAMPLED);
    step.set_boundary_error_ns(error_ns);
  });
}

TEST(SampledBoundaries, AStepIsSlowOnlyBeyondItsError) {
  for (const auto& [error_ns, is_found] : {std::pair(10'000'000, true), {28'000'000, false}}) {
    Scene scene;
    GiveErrors(scene, error_ns);
    scene.Steps(200, [&](int i) {
      if (i % 10 == 9) scene.run.Do("main;train;burn", REASON_CPU, 30);
    });
    EXPECT_EQ(scene.Findings().size(), is_found ? 1 : 0) << error_ns;
  }
}

TEST(SampledBoundaries, ErrorsCancelAmongPassesButNotAmongCalls) {
  for (const bool are_passes : {true, false}) {
    Scene scene;
    scene.run.set_edit([&](v1::Step& step) {
      step.set_boundary_error_ns(10'000'000);
      if (!are_passes)
        step.set_start_unix_ns(step.start_unix_ns() + static_cast<int64_t>(step.index()));
    });
    scene.Steps(200, [&](int i) {
      if (i >= 120) scene.run.Do("main;read;fetch", REASON_DISK, 15);
    });
    EXPECT_EQ(scene.Findings().size(), are_passes ? 1 : 0);
  }
}

TEST(UnknownPasses, NoPeriodIsMeasuredAcrossThem) {
  Scene scene;
  scene.Steps(200, [&](int i) {
    if (i % 10 == 4) scene.run.LeaveUncounted();
    if (i % 10 == 4) scene.run.Do("main;train;burn", REASON_CPU, 25);
    if (i % 10 == 9) scene.run.Do("main;save", REASON_DISK, 300);
  });
  const F finding = scene.OnlyFinding();
  EXPECT_EQ(finding.step_count(), 20);
  EXPECT_EQ(finding.period(), 0);
  EXPECT_THAT(finding.text(), testing::Not(HasSubstr("about every")));
  EXPECT_EQ(scene.analyzer.state().summary().series(0).uncounted_ns(), 20 * 25'000'000);
}

TEST(Alarms, AnUnfinishedStepHangsOnlyIfItsThreadGoesOn) {
  for (const auto reason : {v1::RunEnd::REASON_DETACHED, v1::RunEnd::REASON_TARGET_EXITED}) {
    Scene scene;
    scene.Steps(100, [](int) {});
    scene.run.Do("main;write_results", REASON_CPU, 3000);
    scene.run.set_edit([](v1::Step& step) { step.set_status(v1::STATUS_UNFINISHED); });
    scene.run.EndStep();
    scene.run.End(reason);
    EXPECT_EQ(AlertIn(scene.renewals.back()).empty(), reason == v1::RunEnd::REASON_TARGET_EXITED);
  }
}

}  // namespace
}  // namespace stepscope
