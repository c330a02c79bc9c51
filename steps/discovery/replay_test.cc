#include "steps/discovery/replay.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>

#include "base/clock.h"
#include "base/file.h"
#include "steps/discovery/outcome.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::Field;
using testing::IsEmpty;

struct TracedJob {
  std::string name;
  std::string file;  // Of the loop that its author would call a step.
  bool has_landmark = true;
  // It marks each pass from within, so that one of them has no line in its record.
  bool marks = false;
};
void PrintTo(const TracedJob& job, std::ostream* out) { *out << job.name; }

Outcome ReplayOf(const std::string& name,
                 const std::function<bool(TargetEvent&)>& alter = nullptr) {
  const auto events = Replay(ReadFile("tests/traces/" + name + ".trace").value(), alter);
  Outcome outcome;
  for (const Event& event : events.value()) outcome.Add(event);
  return outcome;
}

// As on a host without debug registers.
bool DropProbes(TargetEvent& event) {
  const auto* seen = std::get_if<Observation>(&event);
  return !std::holds_alternative<ProbeChange>(event) &&
         (seen == nullptr || seen->kind != Observation::Kind::kHit);
}

class ReplayTest : public testing::TestWithParam<TracedJob> {
 protected:
  ReplayTest() {
    std::ifstream lines("tests/traces/" + GetParam().name + ".truth");
    for (int64_t start_ns = 0, wall_ns = 0; lines >> start_ns >> wall_ns; ++true_count_)
      last_ns_ = start_ns + wall_ns, first_ns_ = std::min(first_ns_, start_ns);
  }

  std::vector<CutPass> PassesIn(const Outcome& outcome) const {
    std::vector<CutPass> passes = outcome.PassesOf(GetParam().file);
    std::erase_if(passes, [&](const CutPass& pass) {
      return pass.end.at.time_ns < first_ns_ - kSecond ||
             pass.begin.at.time_ns > last_ns_ + kSecond;
    });
    return passes;
  }

  size_t true_count_ = GetParam().marks ? 1 : 0;
  int64_t first_ns_ = INT64_MAX;
  int64_t last_ns_ = 0;
};

INSTANTIATE_TEST_SUITE_P(
    Of, ReplayTest,
    testing::Values(TracedJob{"array_copies", "array_copies.py", true, true},
                    TracedJob{"between_epochs", "between_epochs.py"},
                    TracedJob{"epoch_workers", "epoch_workers.py"},
                    TracedJob{"growing_memory", "growing_memory.py", true, true},
                    TracedJob{"gunicorn_recycle", "gunicorn_recycle.py"},
                    TracedJob{"hf_checkpoint", "transformers/trainer.py"},
                    TracedJob{"joblib_pickle", "joblib_pickle.py", false},
                    TracedJob{"lightning_fit", "loops/training_epoch_loop.py", true, true},
                    TracedJob{"many_functions", "many_functions.py", true, true},
                    TracedJob{"named_like_waits", "named_like_waits.py", true, true},
                    TracedJob{"omp_oversub", "omp_oversub.py", false},
                    TracedJob{"pandas_concat", "pandas_concat.py"},
                    TracedJob{"steady_torch", "steady_torch.py", true, true},
                    TracedJob{"transformers_trainer", "transformers/trainer.py", true, true}),
    testing::PrintToStringParamName());

TEST_P(ReplayTest, EachOfTheJobsStepsIsOnePass) {
  const std::vector<CutPass> passes = PassesIn(ReplayOf(GetParam().name));
  EXPECT_EQ(passes.size(), true_count_);
  for (size_t i = 1; i < passes.size(); ++i) {
    const StepMark& before = passes[i - 1].begin;
    const StepMark& mark = passes[i].begin;
    ASSERT_TRUE(before.job_index && mark.job_index) << i;
    if (mark.job_index != 0) EXPECT_EQ(mark.job_index, before.job_index.value_or(0) + 1) << i;
  }
  if (GetParam().has_landmark)
    EXPECT_GE(std::ranges::count_if(passes, &CutPass::is_exact), 0.95 * true_count_);
}

TEST_P(ReplayTest, WithoutProbesTheCountHoldsAndEachErrorIsABound) {
  const std::vector<CutPass> timed = PassesIn(ReplayOf(GetParam().name));
  const std::vector<CutPass> sampled = PassesIn(ReplayOf(GetParam().name, DropProbes));
  // No sample may lie in the first pass or the last.
  const size_t unknown = 2;
  EXPECT_LE(sampled.size(), true_count_);
  EXPECT_GE(sampled.size(), true_count_ - unknown);
  // The kernel took the time of each hit, so the exact marks are the truth here.
  std::map<std::pair<std::optional<int64_t>, std::optional<int64_t>>, int64_t> hit_ns;
  for (const CutPass& pass : timed) {
    if (!pass.begin.sampled)
      hit_ns[{pass.begin.outer_index, pass.begin.job_index}] = pass.begin.at.time_ns;
  }
  size_t compared = 0;
  for (const CutPass& pass : sampled) {
    EXPECT_TRUE(pass.begin.sampled);
    const auto hit = hit_ns.find({pass.begin.outer_index, pass.begin.job_index});
    if (hit == hit_ns.end()) continue;
    ++compared;
    // A landmark comes a little after its loop's head.
    EXPECT_NEAR(pass.begin.at.time_ns, hit->second, pass.begin.error_ns + 200 * kMicrosecond)
        << "pass " << pass.begin.job_index.value_or(-1);
  }
  EXPECT_GE(compared + unknown, hit_ns.size());
}

TEST(ReplayedJobTest, AnEpochOfTwentyFiveBatchesHasTwentyFiveSteps) {
  std::map<int64_t, int> epochs;
  for (const CutPass& pass : ReplayOf("epoch_workers").PassesOf("epoch_workers.py"))
    ++epochs[pass.begin.outer_index.value_or(-1)];
  EXPECT_THAT(epochs, testing::SizeIs(8));
  EXPECT_THAT(epochs, testing::Each(testing::Pair(testing::Ge(0), 25)));
}

// In the first, a better landmark is found in the middle of a pass, 60 us after the hit of the one
// before it. In the second, one is armed again just before its hit, 24 us ahead of the other's.
TEST(ReplayedJobTest, AChangeOfLandmarkNeitherAddsNorLosesAPass) {
  for (const char* name : {"lightning_attach", "lightning_rearmed"}) {
    SCOPED_TRACE(name);
    const std::vector<CutPass> passes = ReplayOf(name).PassesOf("loops/training_epoch_loop.py");
    ASSERT_GT(passes.size(), 90);
    for (size_t i = 1; i < passes.size(); ++i)
      EXPECT_EQ(passes[i].begin.job_index, passes[i - 1].begin.job_index.value_or(0) + 1) << i;
  }
}

TEST(ReplayedJobTest, ErrorsAreBoundsWhereOnlyAGuessedCounterIsLeft) {
  for (const char* name : {"lightning_attach", "lightning_fit"}) {
    const std::vector<CutPass> timed = ReplayOf(name).PassesOf("loops/training_epoch_loop.py");
    const int64_t lost_ns = timed.at(30).begin.at.time_ns;
    const auto lose_probes = [lost_ns](TargetEvent& event) {
      const auto* change = std::get_if<ProbeChange>(&event);
      if (change != nullptr) return change->time_ns < lost_ns;
      const auto* seen = std::get_if<Observation>(&event);
      if (seen != nullptr && seen->kind == Observation::Kind::kHit && seen->to.time_ns >= lost_ns)
        event = ProbeChange{seen->thread.tid, seen->probe, seen->to.time_ns, /*armed=*/false};
      return true;
    };
    size_t compared = 0;
    for (const CutPass& pass :
         ReplayOf(name, lose_probes).PassesOf("loops/training_epoch_loop.py")) {
      const auto hit = std::ranges::find(timed, pass.begin.job_index,
                                         [](const CutPass& one) { return one.begin.job_index; });
      if (!pass.begin.sampled || hit == timed.end() || hit->begin.sampled) continue;
      ++compared;
      EXPECT_NEAR(pass.begin.at.time_ns, hit->begin.at.time_ns, pass.begin.error_ns)
          << name << " " << pass.begin.job_index.value_or(-1);
    }
    EXPECT_GT(compared, 50) << name;
  }
}

TEST(ReplayedJobTest, NoLoopOfARuntimeIsTakenForSteps) {
  for (const char* name : {"JavaBatches", "asyncio_workers", "gevent_jobs"})
    EXPECT_THAT(ReplayOf(name).series, IsEmpty()) << name;
}

TEST(ReplayedJobTest, AFastLoopIsRefusedWithItsTruePace) {
  const Outcome outcome = ReplayOf("load_deep");
  EXPECT_THAT(outcome.series, IsEmpty());
  int64_t pass_ns = 0;
  std::ifstream("tests/traces/load_deep.truth") >> pass_ns;
  ASSERT_THAT(outcome.notices, Contains(Field(&Notice::code, Notice::Code::kLoopTooFast)));
  EXPECT_NEAR(outcome.notices.back().duration_ns, pass_ns, 0.1 * pass_ns);
}

TEST(ReplayedJobTest, ABuildGivesItsProcessesAndNoLoopOfTheCompiler) {
  EXPECT_THAT(ReplayOf("build").series,
              testing::ElementsAre(Field(&SeriesFound::kind, SeriesFound::Kind::kProcess)));
}

TEST(ReplayedJobTest, AnotherFileIsRefused) {
  EXPECT_THAT(Replay("a recording").status().message(), testing::HasSubstr("no trace"));
}

}  // namespace
}  // namespace stepscope
