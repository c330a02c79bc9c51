#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "steps/discovery/discovery.h"
#include "steps/discovery/outcome.h"

namespace stepscope {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

struct ScriptedLoop {
  SiteId id = 0;
  int passes = 0;
  uint32_t owner = 0;
  uint8_t traits = 0;
  bool has_counter = true;
  int guess_rise = 0;  // Of an int near the loop, in each pass.
  int first_guess = 0;
  int found_at = 0;  // The first pass in which the counter is read.
};

// One thread of an interpreted job, which a test runs as nested loops and samples as it goes.
class ScriptedThread final : public Target {
 public:
  static constexpr int32_t kPid = 100;

  explicit ScriptedThread(int64_t interval_ns = 10'101 * kMicrosecond) : interval_ns_(interval_ns) {
    names_.Add({"window"});
    discovery_.Add(ThreadBegan{{kPid, kPid}, now_});
    path_.push_back({.id = 1, .traits = Place::kManaged});
  }

  SiteName NameOf(SiteId site) override { return {absl::StrCat("loop", site), "", ""}; }
  std::string NameOfCounter(uint32_t /*counter*/) override { return ""; }
  std::vector<ProbeId> LandmarksOf(const ThreadId& /*thread*/, SiteId /*site*/) override {
    return {};
  }
  void SetProbes(const ThreadId& /*thread*/, std::span<const ProbeRequest> /*probes*/) override {}

  // Calls a function that consists of the loop.
  void Run(const ScriptedLoop& loop, const std::function<void(int)>& body) {
    const auto traits = static_cast<uint8_t>(loop.traits | Place::kManaged);
    path_.push_back({1000 + loop.id, 0, loop.owner, Place::Kind::kFunction, traits});
    path_.push_back({loop.id, 0, loop.owner, Place::Kind::kLoop, traits});
    const uint64_t instance = ++runs_;
    for (int pass = 0; pass < loop.passes; ++pass) {
      heads_[loop.id].push_back(now_.time_ns);
      path_.end()[-2].order = path_.back().order = 0;
      if (loop.has_counter && pass >= loop.found_at)
        counts_.emplace_back(loop.id, PassCount{0, instance, pass, pass, pass, 1, 0});
      const int64_t guess = loop.first_guess + int64_t{pass} * loop.guess_rise;
      if (loop.guess_rise != 0 && pass >= loop.found_at)
        counts_.emplace_back(loop.id, PassCount{7, 0, guess, guess, guess});
      body(pass);
      std::erase_if(counts_, [&](const auto& count) { return count.first == loop.id; });
    }
    path_.resize(path_.size() - 2);
    NextStatement();
  }

  void Compute(double ms) {
    for (auto left_ns = static_cast<int64_t>(ms * 1e6); left_ns > 0;) {
      const int64_t ns = std::min(left_ns, interval_ns_ - now_.cpu_ns % interval_ns_);
      now_ = now_.After({.cpu_ns = ns});
      left_ns -= ns;
      if (now_.cpu_ns % interval_ns_ == 0) Observe(now_, Observation::Kind::kRunning);
    }
    NextStatement();
  }

  void Sleep(double ms) { WaitInOneStatement({ms}); }

  void WaitInOneStatement(const std::vector<double>& waits_ms) {
    for (const double ms : waits_ms) {
      const Moment from = now_;
      now_ = now_.After({.blocked_ns = static_cast<int64_t>(ms * 1e6)});
      path_.push_back({.id = 2, .kind = Place::Kind::kHidden});
      Observe(from, Observation::Kind::kWaitForTime);
      path_.pop_back();
    }
    NextStatement();
  }

  // The thread is observed at the statement of its sleep, just before that begins.
  void SleepAfter(Observation::Kind kind, double ms) {
    Observe(now_, kind);
    Sleep(ms);
  }

  // Each wait is told as it begins too, as on a kernel that copies its stack then.
  void BackOff(int count, double ms) {
    for (int i = 0; i < count; ++i) {
      const Moment from = now_;
      Observe(from, Observation::Kind::kWaitForTime, /*ongoing=*/true);
      now_ = now_.After({.blocked_ns = static_cast<int64_t>(ms * 1e6)});
      Observe(from, Observation::Kind::kWaitForTime);
    }
    NextStatement();
  }

  const Outcome& End() {
    Compute(static_cast<double>(interval_ns_) / 1e6);
    discovery_.Add(ThreadEnd{{kPid, kPid}, now_, ThreadEndCause::kExit});
    discovery_.Add(Tick{now_.time_ns, /*is_last=*/true});
    return outcome_;
  }

  const std::vector<int64_t>& HeadsOf(SiteId loop) { return heads_[loop]; }

 private:
  void NextStatement() {
    ++path_.back().order;
    if (path_.size() > 1) path_.end()[-2].order = path_.back().order;
  }

  void Observe(const Moment& from, Observation::Kind kind, bool ongoing = false) {
    discovery_.Add(Observation{.thread = {kPid, kPid},
                               .from = from,
                               .to = now_,
                               .kind = kind,
                               .ongoing = ongoing,
                               .path = path_,
                               .counts = counts_});
    discovery_.Add(Tick{now_.time_ns});
  }

  const int64_t interval_ns_;
  Moment now_{.time_ns = kSecond};
  Path path_;
  std::vector<std::pair<SiteId, PassCount>> counts_;
  uint64_t runs_ = 0;
  std::map<SiteId, std::vector<int64_t>> heads_;
  SeriesNames names_;
  Outcome outcome_;
  Discovery discovery_{{kPid}, &names_, this, [this](const Event& event) { outcome_.Add(event); }};
};

auto AreOnly(const std::string& name) { return ElementsAre(Field(&SeriesFound::name, name)); }

// The share of a searching thread's CPU samples that are accepted, if one observation of another
// kind comes before each.
double AcceptedShare(int64_t interval_ns, Observation::Kind other) {
  constexpr ThreadId kThread{100, 100};
  constexpr int kSamples = 10'000;
  ScriptedThread target;
  SeriesNames names;
  Discovery discovery({kThread.pid}, &names, &target, [](const Event& /*event*/) {});
  Moment now{.time_ns = kSecond};
  discovery.Add(ThreadBegan{kThread, now});
  int accepted = 0;
  for (int i = 0; i < kSamples; ++i) {
    now = now.After({.cpu_ns = interval_ns / 2});
    discovery.Add(Observation{.thread = kThread, .from = now, .to = now, .kind = other});
    now = now.After({.cpu_ns = interval_ns / 2});
    if (!discovery.AcceptsSample(kThread.tid, now.time_ns)) continue;
    discovery.Add(Observation{.thread = kThread, .from = now, .to = now});
    ++accepted;
  }
  return static_cast<double>(accepted) / kSamples;
}

TEST(SampleThinningTest, OnlyARateAboveTheDefaultIsThinnedWhateverComesBetween) {
  for (const auto other : {Observation::Kind::kHit, Observation::Kind::kWaitForTime}) {
    EXPECT_EQ(AcceptedShare(10 * kMillisecond, other), 1);
    EXPECT_NEAR(AcceptedShare(kMillisecond, other), 0.12, 0.02);
  }
}

TEST(LoopChoiceTest, BatchesGoBeforeEpochsAndKnowTheirEpoch) {
  ScriptedThread job;
  job.Run({10, 4}, [&](int) {
    job.Run({11, 25}, [&](int) { job.Compute(33); });
    job.Compute(100);
  });
  const Outcome& outcome = job.End();
  EXPECT_THAT(outcome.series, AreOnly("loop11"));
  const std::vector<CutPass> passes = outcome.PassesOf("loop11");
  ASSERT_EQ(passes.size(), 100);
  EXPECT_EQ(passes[57].begin.outer_index, 2);
  EXPECT_EQ(passes[57].begin.job_index, 7);
}

TEST(LoopChoiceTest, ADownloadBeforeTheLoopDoesNotMakeTheirFunctionAStep) {
  ScriptedThread job;
  std::vector<double> waits_ms;
  for (int i = 0; i < 100; ++i) waits_ms.insert(waits_ms.end(), {2, 3, 150, 40, 600});
  job.WaitInOneStatement(waits_ms);
  job.Run({10, 100}, [&](int) { job.Compute(33); });
  const Outcome& outcome = job.End();
  EXPECT_THAT(outcome.series, AreOnly("loop10"));
  EXPECT_EQ(outcome.PassesOf("loop10").size(), 100);
}

TEST(LoopChoiceTest, AStepGoesBeforeItsFewMicroBatches) {
  ScriptedThread job;
  job.Run({10, 60}, [&](int) {
    job.Run({11, 4}, [&](int) { job.Compute(25); });
    job.Compute(12);
  });
  EXPECT_THAT(job.End().series, AreOnly("loop10"));
}

TEST(LoopChoiceTest, AStepGoesBeforeALongValidationThatFewStepsHave) {
  for (const int every : {5, 15, 100}) {
    ScriptedThread job;
    job.Run({10, 300}, [&](int step) {
      job.Compute(16);
      if (step % every == every - 1) job.Run({11, 2 * every}, [&](int) { job.Compute(25); });
    });
    EXPECT_THAT(job.End().series, AreOnly("loop10")) << every;
  }
}

TEST(LoopChoiceTest, ALoopThatRunsOnePhaseInEachPassIsNoStep) {
  ScriptedThread job;
  job.Run({10, 8}, [&](int phase) {
    job.Run({static_cast<SiteId>(11 + phase), phase == 5 ? 400 : 40},
            [&](int) { job.Compute(25); });
  });
  const Outcome& outcome = job.End();
  EXPECT_THAT(outcome.PassesOf("loop10"), IsEmpty());
  EXPECT_EQ(outcome.PassesOf("loop18").size(), 40);
}

TEST(LoopChoiceTest, AWorkerThatSleepsBetweenItsJobsHasTheirSteps) {
  ScriptedThread job;
  job.Run({10, 100}, [&](int look) {
    job.Sleep(50);
    if (look % 10 == 9) job.Run({11, 60}, [&](int) { job.Compute(25); });
  });
  EXPECT_EQ(job.End().PassesOf("loop11").size(), 600);
}

TEST(LoopChoiceTest, TheJobsOwnLoopGoesBeforeALibrarysInsideIt) {
  ScriptedThread job;
  job.Run({10, 12}, [&](int) {
    job.Run({.id = 11, .passes = 40, .owner = 5}, [&](int) { job.Compute(15); });
  });
  EXPECT_THAT(job.End().series, AreOnly("loop10"));
}

TEST(LoopChoiceTest, EachOfManyPhasesHasItsPassesOnce) {
  ScriptedThread job;
  for (int round = 0; round < 2; ++round) {
    for (SiteId phase = 10; phase < 16; ++phase)
      job.Run({phase, 40}, [&](int) { job.Compute(25); });
  }
  const Outcome& outcome = job.End();
  for (int phase = 10; phase < 16; ++phase)
    EXPECT_EQ(outcome.PassesOf(absl::StrCat("loop", phase)).size(), 80) << phase;
}

TEST(LoopChoiceTest, ALoopThatJoinsWorkersIsNoStep) {
  ScriptedThread job;
  job.Run({10, 8}, [&](int worker) { job.Sleep(worker == 0 ? 3000 : 12); });
  EXPECT_THAT(job.End().series, IsEmpty());
}

TEST(LoopChoiceTest, ARuntimesLoopAndPollingAreNoSteps) {
  ScriptedThread job;
  job.Run({10, 200, 5, Place::kRuntimes}, [&](int) { job.Compute(30); });
  job.Run({.id = 11, .passes = 200, .owner = 6}, [&](int) {
    job.Compute(0.1);
    job.Sleep(20);
  });
  EXPECT_THAT(job.End().series, IsEmpty());
}

TEST(LoopChoiceTest, ALoopThatBeatsAgainstTheTimerIsNotTakenForASlowerOne) {
  ScriptedThread job;
  job.Run({.id = 10, .passes = 600, .has_counter = false}, [&](int) {
    job.Compute(4);
    job.Compute(4);
  });
  const Outcome& outcome = job.End();
  EXPECT_THAT(outcome.series, IsEmpty());
  EXPECT_THAT(outcome.notices, Contains(Field(&Notice::code, Notice::Code::kLoopNotCountable)));
}

TEST(LoopChoiceTest, ChanceMakesNoStepsOfALoopThatIsFarFasterThanTheSamples) {
  int fooled = 0;
  for (int seed = 0; seed < 100; ++seed) {
    ScriptedThread job;
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> ms(0.1, 1.5);
    job.Run({.id = 10, .passes = 4000, .has_counter = false}, [&](int) {
      job.Compute(ms(random));
      job.Compute(ms(random) * (1 + seed % 3));
    });
    fooled += job.End().series.empty() ? 0 : 1;
  }
  EXPECT_LE(fooled, 1);
}

TEST(PassCuttingTest, ACountOfItemsIsNotTakenForOneOfPasses) {
  for (const int batch : {1, 4, 32}) {
    ScriptedThread job;
    job.Run({.id = 10, .passes = 100, .has_counter = false, .guess_rise = batch}, [&](int) {
      job.Sleep(15);
      job.Compute(25);
    });
    const std::vector<CutPass> passes = job.End().PassesOf("loop10");
    EXPECT_EQ(passes.size(), 100) << batch;
  }
}

TEST(PassCuttingTest, PassesFromBeforeTheCounterWasFoundAreKept) {
  for (const int found_at : {1, 3, 8}) {
    ScriptedThread job;
    job.Compute(50);
    job.Run({.id = 10, .passes = 300, .found_at = found_at}, [&](int) { job.Compute(7); });
    const std::vector<CutPass> passes = job.End().PassesOf("loop10");
    ASSERT_GE(passes.size(), 298) << found_at;
    for (size_t i = 0; i < passes.size(); ++i) {
      const StepMark& mark = passes[i].begin;
      ASSERT_EQ(mark.job_index, i) << found_at;
      EXPECT_NEAR(mark.at.time_ns, job.HeadsOf(10).at(i), mark.error_ns) << found_at << " " << i;
    }
  }
}

TEST(PassCuttingTest, AResumedJobGetsNoStepsForThePassesOfItsEarlierRun) {
  ScriptedThread job;
  job.Compute(50);
  job.Run({.id = 10,
           .passes = 100,
           .has_counter = false,
           .guess_rise = 1,
           .first_guess = 500,
           .found_at = 4},
          [&](int) {
            job.Sleep(15);
            job.Compute(25);
          });
  const std::vector<CutPass> passes = job.End().PassesOf("loop10");
  ASSERT_EQ(passes.size(), 100);
  EXPECT_EQ(passes.back().begin.job_index, 599);
}

TEST(PassCuttingTest, ALowerRateCostsPrecisionAndNeverTheCount) {
  for (const int hz : {999, 99, 20, 6}) {
    ScriptedThread job(kSecond / hz);
    job.Run({10, 400}, [&](int pass) { job.Compute(pass % 15 == 14 ? 90 : 12 + pass % 7); });
    const std::vector<CutPass> passes = job.End().PassesOf("loop10");
    // Nothing says how many passes came between the last sample and the loop's end.
    const size_t unseen = 1 + 1000 / hz / 12;
    ASSERT_GE(passes.size(), 400 - unseen) << hz;
    for (size_t i = 0; i < passes.size(); ++i) {
      const StepMark& mark = passes[i].begin;
      ASSERT_EQ(mark.job_index, i) << hz;
      EXPECT_NEAR(mark.at.time_ns, job.HeadsOf(10).at(i), mark.error_ns) << hz << " " << i;
    }
  }
}

TEST(PassCuttingTest, WhatIsSeenBetweenTwoSleepsDoesNotJoinTheirPasses) {
  using enum Observation::Kind;
  for (const Observation::Kind kind : {kHit, kRunning, kWaitForWork}) {
    ScriptedThread job;
    job.Run({.id = 10, .passes = 100, .has_counter = false}, [&](int pass) {
      job.Compute(0.5);
      pass >= 40 && pass < 80 ? job.SleepAfter(kind, 100) : job.Sleep(100);
    });
    const std::vector<CutPass> passes = job.End().PassesOf("loop10");
    ASSERT_EQ(passes.size(), 100) << static_cast<int>(kind);
    for (size_t i = 0; i < passes.size(); ++i) {
      const StepMark& mark = passes[i].begin;
      EXPECT_NEAR(mark.at.time_ns, job.HeadsOf(10).at(i), mark.error_ns) << i;
    }
  }
}

TEST(PassCuttingTest, ShortSleepsInARowAreNoPasses) {
  ScriptedThread job;
  job.Run({.id = 10, .passes = 100, .has_counter = false}, [&](int) {
    job.Compute(40);
    job.BackOff(5, 0.2);
  });
  EXPECT_EQ(job.End().PassesOf("loop10").size(), 100);
}

TEST(PassCuttingTest, AStretchThatMayHoldSeveralPassesIsMarkedAndIsNoStep) {
  ScriptedThread job;
  job.Run({.id = 10, .passes = 100, .has_counter = false}, [&](int pass) {
    // In these passes, no sample can tell that the loop has come round.
    const bool is_featureless = pass >= 60 && pass < 64;
    job.Compute(is_featureless ? 400 : 200);
    if (!is_featureless) job.Compute(200);
  });
  const Outcome& outcome = job.End();
  EXPECT_GE(outcome.uncounted, 1);
  const std::vector<CutPass> passes = outcome.PassesOf("loop10");
  EXPECT_GE(passes.size(), 93);
  for (const CutPass& pass : passes)
    EXPECT_LT(pass.end.at.time_ns - pass.begin.at.time_ns, 420 * kMillisecond);
}

}  // namespace
}  // namespace stepscope
