#include "analysis/stages/pipeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "analysis/analyzer.h"
#include "analysis/conclusions.h"
#include "tests/support/scripted_run.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr v1::Reason kCpu = v1::REASON_CPU;
constexpr v1::Reason kLock = v1::REASON_LOCK;
constexpr v1::Reason kSocket = v1::REASON_SOCKET;

// Threads 1 to 3 are the stages read, parse and write, and each round takes 10 ms.
class PipelineTest : public testing::Test {
 protected:
  PipelineTest() {
    run_.run().set_diagnostic(true);
    run_.run().clear_series();
    for (const int tid : {1, 2, 3, 4})
      run_.AddThread(tid, ScriptedRun::kMain).set_allowed_cpu_count(4);
  }

  void Play(int rounds, const std::function<void()>& round) {
    for (int i = 1; i <= rounds; ++i) {
      round();
      if (i % 100 == 0) run_.Seal();
    }
  }
  void Take(int tid, const std::string& in, double ms) {
    run_.Do(tid, in + ";Queue.get@queue.py", kLock, ms, tid - 1);
  }
  void Give(int tid, const std::string& in, double ms) {
    run_.Do(tid, in + ";Queue.put@queue.py", kLock, ms, tid + 1);
  }
  void LightEnds() {
    run_.Do(1, "read", kSocket, 1);
    Give(1, "read", 9);
    Take(3, "write", 8);
    run_.Do(3, "write", kSocket, 2);
  }
  // The times are those of parse; read holds the GIL for a fiftieth of each round.
  void PlayBesideALightHolder(double cpu_ms, double run_queue_ms, double gil_ms) {
    Play(400, [&] {
      run_.Do(1, "read", kCpu, 0.2).set_holds_gil(true);
      Give(1, "read", 9.8);
      run_.Do(2, "parse;inflate", kCpu, cpu_ms);
      run_.Do(2, "parse;inflate", v1::REASON_RUN_QUEUE, run_queue_ms);
      run_.Do(2, "parse", v1::REASON_GIL, gil_ms);
    });
  }
  v1::Finding Verdict() {
    run_.End();
    return Conclude(analyzer_.state()).findings(0);
  }
  static std::vector<std::string> Names(const v1::Finding& verdict) {
    std::vector<std::string> names;
    for (const v1::Stage& stage : verdict.stages()) names.push_back(stage.name());
    return names;
  }

  Analyzer analyzer_;
  ScriptedRun run_{[this](const v1::Batch& batch) { analyzer_.Add(batch); }};
};

TEST_F(PipelineTest, NamesTheStageThatNeverWaitsAndGivesEachOnesShares) {
  Play(400, [&] {
    LightEnds();
    run_.Do(2, "parse;inflate", kCpu, 10);
    run_.Do(4, "monitor", v1::REASON_SLEEP, 10);
  });
  EXPECT_EQ(analyzer_.TakePlacesToCount().size(), 3);
  const v1::Finding verdict = Verdict();
  ASSERT_THAT(Names(verdict), ElementsAre("read", "parse", "write"));
  EXPECT_THAT(verdict.text(), testing::AllOf(HasSubstr("Stage parse limits"), HasSubstr("inflate"),
                                             HasSubstr("More threads would help")));
  EXPECT_NEAR(verdict.stages(0).held_back(), 0.9, 0.01);
  EXPECT_NEAR(verdict.stages(2).starved(), 0.8, 0.01);
  EXPECT_NEAR(verdict.stages(2).busy(), 0.2, 0.01);
  EXPECT_FALSE(verdict.stages(1).has_items_per_second());
}

TEST_F(PipelineTest, MoreThreadsDoNotHelpWithoutAFreeCpu) {
  v1::Thread& limited = run_.AddThread(2, ScriptedRun::kMain);
  limited.set_allowed_cpu_count(4);
  limited.set_quota_millicpus(1000);
  Play(400, [&] {
    LightEnds();
    run_.Do(2, "parse", kCpu, 10);
  });
  EXPECT_THAT(Verdict().text(),
              HasSubstr("would not help: the stages use 1.0 of the 1 CPUs that their quota"));
}

TEST_F(PipelineTest, BlamesTheHolderOfTheGilAndNotTheStageThatWaitsForIt) {
  Play(400, [&] {
    run_.Do(1, "read", kSocket, 1);
    Give(1, "read", 9);
    run_.Do(2, "parse", kCpu, 8).set_holds_gil(true);
    Give(2, "parse", 2);
    run_.Do(3, "write", kSocket, 2);
    run_.Do(3, "write", v1::REASON_GIL, 7.9);
    Take(3, "write", 0.1);
  });
  const v1::Finding verdict = Verdict();
  EXPECT_THAT(verdict.text(),
              testing::AllOf(HasSubstr("Stage parse limits"), HasSubstr("slows write")));
  EXPECT_FALSE(verdict.stages(1).more_threads_help());
  EXPECT_TRUE(verdict.stages(1).more_processes_help());
}

TEST_F(PipelineTest, WithAQueueThatHasNoBoundItIsTheLaterStage) {
  Take(2, "parse", 1);
  Play(400, [&] {
    run_.Do(1, "read", kCpu, 10);
    run_.Do(2, "parse", kSocket, 10);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("Stage parse limits"));
}

TEST_F(PipelineTest, AStageThatMostlyWaitsForACpuIsNoBystander) {
  Play(400, [&] {
    run_.Do(2, "parse", kCpu, 2);
    run_.Do(2, "parse", v1::REASON_RUN_QUEUE, 8);
    run_.Do(3, "write", kSocket, 1);
    run_.Do(3, "write;Queue.get@queue.py", kLock, 9);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("Stage parse limits"));
}

TEST_F(PipelineTest, WaitsForTheGilThatComeFromALackOfCpusDoNotMakeItTheLimit) {
  Play(400, [&] {
    LightEnds();
    run_.Do(2, "parse;inflate", kCpu, 1);
    run_.Do(2, "parse;inflate", v1::REASON_RUN_QUEUE, 7);
    run_.Do(2, "parse", v1::REASON_GIL, 2);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("bound by the CPU"));
}

TEST_F(PipelineTest, SuchWaitsForTheGilShowThatNoCpuIsFree) {
  Play(400, [&] {
    LightEnds();
    run_.Do(2, "parse;inflate", kCpu, 3.5);
    run_.Do(2, "parse;inflate", v1::REASON_RUN_QUEUE, 2.7);
    run_.Do(2, "parse", v1::REASON_GIL, 3.8);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("would not help: it waits for a CPU already, for 44%"));
}

TEST_F(PipelineTest, ALightHolderOfTheGilIsNotBlamedForALackOfCpus) {
  PlayBesideALightHolder(/*cpu_ms=*/1, /*run_queue_ms=*/4.5, /*gil_ms=*/4.5);
  EXPECT_THAT(Verdict().text(), HasSubstr("Stage parse limits"));
}

TEST_F(PipelineTest, NorIsItBlamedForAWaitThatIsFarLongerThanItsHold) {
  PlayBesideALightHolder(/*cpu_ms=*/3.2, /*run_queue_ms=*/2.7, /*gil_ms=*/4.1);
  EXPECT_THAT(Verdict().text(), HasSubstr("Stage parse limits"));
}

TEST_F(PipelineTest, TellsApartThreadsThatRunTheSameCode) {
  Play(400, [&] {
    run_.Do(1, "worker", kSocket, 1);
    Give(1, "worker", 9);
    run_.Do(2, "worker", kSocket, 10);
    Take(3, "worker", 8);
    run_.Do(3, "worker", kSocket, 2);
  });
  const v1::Finding verdict = Verdict();
  ASSERT_THAT(Names(verdict),
              ElementsAre("worker (thread 1)", "worker (thread 2)", "worker (thread 3)"));
  EXPECT_TRUE(verdict.stages(1).is_bottleneck());
}

TEST_F(PipelineTest, AnEventLoopsOwnChoresAreNoStage) {
  Play(400, [&] {
    LightEnds();
    run_.Do(2, "parse", kSocket, 10);
    run_.Do(4, "serve;Queue.get@queue.py", kCpu, 0.1);
    run_.Do(4, "serve;BaseEventLoop._run_once@base_events.py", kSocket, 9.9);
  });
  EXPECT_THAT(Names(Verdict()), ElementsAre("read", "parse", "write"));
}

TEST_F(PipelineTest, AProducerThatWaitsForItsBatchToBeDoneIsAStage) {
  Play(400, [&] {
    run_.Do(1, "read", kSocket, 0.2);
    run_.Do(1, "read;Queue.put@queue.py", kCpu, 0.1);
    run_.Do(1, "read;Queue.join@queue.py", kLock, 9.7, 2);
    Take(2, "parse", 2.5);
    run_.Do(2, "parse", kSocket, 7.5);
  });
  const v1::Finding verdict = Verdict();
  EXPECT_THAT(Names(verdict), ElementsAre("read", "parse"));
  EXPECT_THAT(verdict.text(), HasSubstr("Stage parse limits"));
}

TEST_F(PipelineTest, SaysSoIfAllStagesWait) {
  Play(400, [&] {
    Take(2, "parse", 7);
    run_.Do(2, "parse", kCpu, 3);
    Take(3, "write", 8);
    run_.Do(3, "write", kSocket, 2);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("No stage limits throughput. The busiest is parse"));
}

TEST_F(PipelineTest, FollowsABottleneckThatMoves) {
  Play(6000, [&] {
    LightEnds();
    run_.Do(2, "parse", kSocket, 10);
  });
  Play(2500, [&] {
    run_.Do(1, "read", kSocket, 10);
    Take(2, "parse", 9);
    run_.Do(2, "parse", kSocket, 1);
  });
  EXPECT_THAT(Verdict().text(), HasSubstr("Stage read limits"));
}

class GivenStageTest : public PipelineTest {
 protected:
  GivenStageTest() { run_.run().add_series()->set_name("step"); }

  // A sampled step stands for ten items.
  void PlayItems(int count, v1::Boundary boundary) {
    for (int item = 1; item <= count; ++item) {
      run_.Do(2, "step", kSocket, 10).set_series_mask(1);
      if (boundary == v1::BOUNDARY_EXACT || item % 10 == 0) run_.EndStep(2, boundary);
    }
  }
};

TEST_F(GivenStageTest, SampledStepsAroundExactOnesDoNotChangeTheFigures) {
  PlayItems(100, v1::BOUNDARY_SAMPLED);
  PlayItems(200, v1::BOUNDARY_EXACT);
  PlayItems(100, v1::BOUNDARY_SAMPLED);
  const v1::Finding verdict = Verdict();
  ASSERT_THAT(Names(verdict), ElementsAre("step"));
  EXPECT_NEAR(verdict.stages(0).items_per_second(), 100, 1);
  EXPECT_NEAR(verdict.stages(0).item_ns(), 10e6, 0.1e6);
}

TEST_F(GivenStageTest, SampledStepsAmongExactOnesLeaveNoRate) {
  PlayItems(100, v1::BOUNDARY_EXACT);
  PlayItems(200, v1::BOUNDARY_SAMPLED);
  PlayItems(100, v1::BOUNDARY_EXACT);
  const v1::Finding verdict = Verdict();
  ASSERT_THAT(Names(verdict), ElementsAre("step"));
  EXPECT_FALSE(verdict.stages(0).has_items_per_second());
}

TEST_F(GivenStageTest, AFewExactStepsBeforeManySampledOnesLeaveNoRate) {
  PlayItems(5, v1::BOUNDARY_EXACT);
  PlayItems(400, v1::BOUNDARY_SAMPLED);
  EXPECT_FALSE(Verdict().stages(0).has_items_per_second());
}

TEST_F(GivenStageTest, AWorkerWithOneLongSampledStepLeavesNoRate) {
  PlayItems(400, v1::BOUNDARY_EXACT);
  run_.Do(3, "step", kSocket, 4010).set_series_mask(1);
  run_.EndStep(3, v1::BOUNDARY_SAMPLED);
  EXPECT_FALSE(Verdict().stages(0).has_items_per_second());
}

class StoppedCounterTest : public GivenStageTest {
 protected:
  v1::Stage StageAfter(int items) {
    run_.Do(2, "step", kSocket, 1000).set_series_mask(1);
    run_.CountItems(2, 101).set_stopped(true);
    PlayItems(items, v1::BOUNDARY_SAMPLED);
    return Verdict().stages(0);
  }
};

TEST_F(StoppedCounterTest, ItsRateStandsForAWhile) {
  EXPECT_NEAR(StageAfter(1000).items_per_second(), 100, 1);
}

TEST_F(StoppedCounterTest, ItsRateIsNotGivenForALaterMinute) {
  EXPECT_FALSE(StageAfter(9000).has_items_per_second());
}

TEST_F(PipelineTest, SaysWhatToDoIfThereIsNoStage) {
  Play(5, [&] { run_.Do(4, "monitor", v1::REASON_SLEEP, 10); });
  EXPECT_THAT(Verdict().text(), HasSubstr("--step"));
}

TEST_F(PipelineTest, ALibraryThatPollsForItsWorkersIsNoStageAndLongItemsAreTheLimit) {
  Play(12, [&] {
    for (int poll = 0; poll < 40; ++poll)
      run_.Do(1, "main;retrieve@site-packages/pool/a.py", v1::REASON_SLEEP, 10);
    for (const auto& [tid, ms] : {std::pair(2, 400), {3, 100}})
      run_.Do(tid, "_process_worker@concurrent/futures/process.py;call@site-packages/pool/b.py;fit",
              kCpu, ms);
    run_.Do(3, "_process_worker@concurrent/futures/process.py;get@multiprocessing/queues.py",
            v1::REASON_PIPE, 300);
  });
  EXPECT_THAT(Verdict().text(), testing::AllOf(HasSubstr("Stage fit limits"), HasSubstr("uneven")));
}

TEST_F(PipelineTest, APackagesOwnPoolIsAPoolAndItsIdleTimeIsStarvation) {
  const std::string worker = "serve@site-packages/pool/b.py";
  Play(400, [&] {
    for (const int tid : {2, 3}) {
      for (int sample = 0; sample < 4; ++sample) run_.Do(tid, worker + ";fit", kCpu, 1);
      run_.Do(tid, worker + ";get@multiprocessing/queues.py", v1::REASON_PIPE, 6);
    }
  });
  const v1::Finding verdict = Verdict();
  ASSERT_THAT(Names(verdict), testing::ElementsAre("fit"));
  EXPECT_NEAR(verdict.stages(0).starved(), 0.6, 0.02);
}

}  // namespace
}  // namespace stepscope
