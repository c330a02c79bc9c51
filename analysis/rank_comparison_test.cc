#include "analysis/rank_comparison.h"

#include <gmock/gmock.h>

#include <random>

#include "analysis/test_scene.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using F = v1::Finding;
using enum v1::Reason;
using Late = std::function<double(int rank, int step)>;

// Four ranks that meet after each step of 27 ms, each recorded on its own.
struct ScriptedJob {
  // By how many milliseconds a rank is late in a step, in `prepare`.
  Late late;
  v1::Reason reason = REASON_CPU;
  int steps = 200;
  // Another delay, in `log`.
  Late also_late = [](int, int) { return 0; };
  // The step at which a rank's recording begins.
  std::function<int(int rank)> first = [](int) { return 0; };
  // The job's numbers begin anew after so many steps. Without it, it has none.
  std::optional<int> epoch = INT_MAX;

  v1::Pace PaceOfRank(int rank) const {
    Scene scene;
    scene.run.run().set_rank(rank);
    int number = 0;
    scene.run.set_edit([&](v1::Step& step) {
      if (epoch) step.set_job_index(number % *epoch);
      if (epoch) step.set_outer_index(number / *epoch);
    });
    const auto delay = [&](int whose) { return late(whose, number) + also_late(whose, number); };
    for (; number < steps; ++number) {
      scene.run.Do("main;read;nap", REASON_SLEEP, 5);
      scene.run.Do("main;train;burn", REASON_CPU, 20);
      if (late(rank, number) > 0) scene.run.Do("main;prepare", reason, late(rank, number));
      if (also_late(rank, number) > 0)
        scene.run.Do("main;log", REASON_DISK, also_late(rank, number));
      scene.run.Do("main;reduce", REASON_LOCK,
                   2 + std::max({delay(0), delay(1), delay(2), delay(3)}) - delay(rank));
      number < first(rank) ? scene.run.LeaveOutsideSteps() : scene.run.EndStep();
    }
    scene.run.End();
    return scene.renewals.back().paces(0);
  }
  std::vector<v1::Pace> Paces() const {
    return {PaceOfRank(0), PaceOfRank(1), PaceOfRank(2), PaceOfRank(3)};
  }
  std::vector<F> Findings() const { return CompareRanks(Paces()).findings; }
};

std::vector<F> CompareFourRanks(v1::Reason reason, const Late& late) {
  return ScriptedJob{late, reason}.Findings();
}

Late LateIn(int slow_rank, int first, int end, double ms) {
  return
      [=](int rank, int step) { return rank == slow_rank && step >= first && step < end ? ms : 0; };
}

// Up to `ms`, and the same for one rank and step each time.
Late Jitter(double ms, int seed) {
  return [=](int rank, int step) {
    std::mt19937 random(seed * 1'000'003 + rank * 10'007 + step);
    return ms * static_cast<double>(random() % 1000) / 1000;
  };
}

std::string TextsOf(const std::vector<F>& findings) {
  std::string texts;
  for (const F& finding : findings) texts += finding.text() + "\n";
  return texts;
}

TEST(Stragglers, ASecondRunOfARankDoesNotHideIt) {
  const ScriptedJob job{LateIn(2, 150, 200, 30)};
  v1::Pace early = ScriptedJob{.late = job.late, .steps = 20}.PaceOfRank(2);
  v1::Pace unlike = job.PaceOfRank(2);
  unlike.set_series("forward");
  unlike.set_step_count(1000);
  v1::Pace mistyped;
  mistyped.set_rank(2);
  for (const v1::Pace& second : {early, unlike, mistyped}) {
    std::vector<v1::Pace> paces = job.Paces();
    paces.push_back(second);
    EXPECT_THAT(TextsOf(CompareRanks(paces).findings),
                StartsWith("From step 150 on, the other ranks wait for rank 2"));
  }
}

TEST(Stragglers, TheRankThatDoesNotWaitIsNamedEvenIfItWaitsElsewhere) {
  for (const v1::Reason reason : {REASON_CPU, REASON_SOCKET}) {
    const std::vector<F> findings =
        CompareFourRanks(reason, [](int rank, int) { return rank == 2 ? 15 : 0; });
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_EQ(findings[0].rank(), 2);
    EXPECT_THAT(findings[0].text(),
                AllOf(HasSubstr("wait for rank 2, 15.0 ms"), HasSubstr("in prepare")));
  }
}

TEST(Stragglers, RanksThatAreLateInTurnAreListed) {
  const std::vector<F> findings =
      CompareFourRanks(REASON_GARBAGE_COLLECTION,
                       [](int rank, int step) { return step % 50 == 7 + 11 * rank ? 200 : 0; });
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_THAT(findings[0].text(),
              AllOf(HasSubstr("In 16 steps"), HasSubstr("one of ranks 0, 1, 2 and 3"),
                    HasSubstr("garbage collection")));
}

TEST(Stragglers, EvenRanksAndACommonCheckpointHaveNone) {
  EXPECT_THAT(CompareFourRanks(REASON_CPU, [](int rank, int) { return 0.2 * rank; }), IsEmpty());
  EXPECT_THAT(
      CompareFourRanks(REASON_DISK, [](int, int step) { return step % 20 == 19 ? 300 : 0; }),
      IsEmpty());
}

TEST(Stragglers, RanksThatWereStuckBeforeTheAttachAreGrouped) {
  std::vector<v1::Pace> paces;
  for (int rank = 0; rank < 3; ++rank) {
    Scene scene;
    scene.run.run().set_rank(rank);
    scene.run.Do(rank == 1 ? "main;barrier" : "main;reduce", REASON_LOCK, 3000)
        .mutable_wait()
        ->set_ongoing(true);
    scene.run.Seal();
    paces.push_back(scene.renewals.back().paces(0));
  }
  const F finding = CompareRanks(paces).findings.at(0);
  EXPECT_EQ(finding.rank(), 1);
  EXPECT_THAT(finding.text(),
              HasSubstr("3 of 3 ranks make no progress. Rank 1 is waiting for a lock in barrier"));
}

TEST(Stragglers, ARankThatQueuesBecauseItComputesIsBlamedForTheComputing) {
  std::vector<v1::Pace> paces;
  for (const int rank : {0, 1}) {
    Scene scene;
    scene.run.run().set_rank(rank);
    for (int step = 0; step < 50; ++step) {
      scene.run.Do("main;tokenize", REASON_CPU, rank == 1 ? 40 : 10);
      scene.run.Do("main;tokenize", REASON_RUN_QUEUE, rank == 1 ? 80 : 20);
      scene.run.Do("main;reduce", REASON_LOCK, rank == 1 ? 1 : 91);
      scene.run.EndStep();
    }
    scene.run.End();
    paces.push_back(scene.renewals.back().paces(0));
  }
  EXPECT_THAT(CompareRanks(paces).findings.at(0).text(),
              AllOf(HasSubstr("wait for rank 1"), HasSubstr("using the CPU in tokenize")));
}

TEST(Stragglers, ARankThatTurnsSlowLateIsNamedWithItsFirstSlowStep) {
  for (const int first : {900, 937, 990}) {
    for (const std::optional<int> epoch : {std::optional(INT_MAX), std::optional<int>()}) {
      const std::vector<F> findings =
          ScriptedJob{.late = LateIn(2, first, 1000, first == 990 ? 150 : 27),
                      .steps = 1000,
                      .also_late = Jitter(3, first),
                      .epoch = epoch}
              .Findings();
      ASSERT_EQ(findings.size(), 1U) << first << TextsOf(findings);
      EXPECT_THAT(findings[0].text(),
                  AllOf(StartsWith(absl::StrCat("From step ", first,
                                                " on, the other ranks wait for rank 2")),
                        HasSubstr("in prepare")));
      EXPECT_THAT(findings[0].step_indexes(), testing::ElementsAre(first));
      EXPECT_FALSE(findings[0].is_over());
    }
  }
}

TEST(Stragglers, RanksThatWereAttachedAtDifferentStepsAreLinedUp) {
  ScriptedJob job{.late = LateIn(2, 530, 600, 27), .steps = 600, .epoch = 100};
  job.first = [](int rank) { return 130 * rank; };
  const std::vector<F> findings = job.Findings();
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_THAT(findings[0].text(), StartsWith("From step 30 of outer pass 5 on"));
  EXPECT_THAT(findings[0].step_indexes(), testing::ElementsAre(530 - 260));
  // Means of whole runs would blame rank 3, which has only seen the slower steps.
  job.late = [](int, int step) { return step >= 380 ? 60 : 0; };
  EXPECT_THAT(job.Findings(), IsEmpty());
}

TEST(Stragglers, OneThatHasCaughtUpIsToldAsOverAndThenForgotten) {
  ScriptedJob job{.late = LateIn(1, 100, 160, 27), .steps = 400};
  const std::vector<F> findings = job.Findings();
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_THAT(findings[0].text(), StartsWith("From step 100 to step 159, "));
  EXPECT_TRUE(findings[0].is_over());
  job.steps = 3000;
  EXPECT_THAT(job.Findings(), IsEmpty());
}

TEST(Stragglers, ANewCauseComesBeforeAnOldOne) {
  for (const int rank : {1, 2}) {
    const std::vector<F> findings =
        ScriptedJob{LateIn(rank, 900, 1000, 60), REASON_CPU, 1000, LateIn(1, 0, 1000, 6)}
            .Findings();
    ASSERT_FALSE(findings.empty());
    EXPECT_EQ(findings[0].rank(), rank);
    EXPECT_THAT(findings[0].text(), AllOf(StartsWith("From step 900 on"), HasSubstr("in prepare")));
  }
}

TEST(Stragglers, EarlierHiccupsDoNotHideALateChange) {
  const Late hiccups = [](int rank, int step) { return rank == 0 && step % 300 < 7 ? 15 : 0; };
  const std::vector<F> findings =
      ScriptedJob{LateIn(3, 3950, 4100, 14), REASON_CPU, 4100, hiccups}.Findings();
  ASSERT_FALSE(findings.empty());
  EXPECT_THAT(findings[0].text(), StartsWith("From step 3950 on, the other ranks wait for rank 3"));
}

TEST(Stragglers, NoiseAloneIsNoEpisode) {
  for (int seed = 0; seed < 20; ++seed) {
    std::vector<F> findings = ScriptedJob{Jitter(25, seed), REASON_CPU, 60 + 40 * seed}.Findings();
    std::erase_if(findings, [](const F& finding) { return finding.id() == "straggler/at times"; });
    EXPECT_EQ(TextsOf(findings), "") << seed;
  }
}

TEST(Stragglers, ACommonChangeBlamesNoRankWhoseNewsComesFirst) {
  for (int seen = 195; seen < 215; ++seen) {
    ScriptedJob job{.late = [](int, int step) { return step >= 200 ? 50 : 0; }, .steps = seen};
    std::vector<v1::Pace> paces = job.Paces();
    job.steps = 260;
    paces[0] = job.PaceOfRank(0);
    paces[1] = job.PaceOfRank(1);
    EXPECT_EQ(TextsOf(CompareRanks(paces).findings), "") << seen;
  }
}

TEST(RankComparison, SaysWhatWasComparedOrWhyNot) {
  std::vector<v1::Pace> paces = ScriptedJob{LateIn(0, 0, 0, 0)}.Paces();
  const auto text = [&] { return CompareRanks(paces).comparison.text(); };
  EXPECT_EQ(text(), "Compared 4 ranks over 200 steps of step, lined up by the job's step numbers.");
  paces[0].set_world_size(8);
  paces[3].set_series("eval");
  EXPECT_THAT(text(), AllOf(StartsWith("Compared 3 of 8 ranks"),
                            HasSubstr("rank 3 has steps of eval"), HasSubstr("not recorded")));
  paces.erase(paces.begin(), paces.begin() + 2);
  EXPECT_THAT(text(),
              HasSubstr("not alike: rank 3 has steps of eval and rank 2 has steps of step"));
  EXPECT_EQ(CompareRanks(paces).comparison.rank_count(), 0U);
  paces[1] = ScriptedJob{
      .late = LateIn(0, 0, 0, 0), .steps = 400, .first = [](int) {
        return 300;
      }}.PaceOfRank(3);
  EXPECT_THAT(text(), HasSubstr("recorded during different ones"));
  paces.pop_back();
  EXPECT_THAT(text(), HasSubstr("only rank 2 is recorded"));
  paces.clear();
  EXPECT_THAT(text(), HasSubstr("no process of the job has a rank"));
}

}  // namespace
}  // namespace stepscope
