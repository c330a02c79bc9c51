#include <cstdlib>
#include <sstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/live/findings_test.h"
#include "tests/live/orchestrator_test.h"
#include "tests/live/service_test.h"

namespace stepscope {
namespace {

using testing::HasSubstr;
using Stage = v1::Stage;

constexpr const char* kNames[] = {"fetch", "decode", "store"};

struct Plant {
  std::string model;
  int position = 0;
  std::string kind;

  Words Command(const std::string& seconds) const {
    return {kDebianPython, Workload("pipelines.py"), model, std::to_string(position), kind,
            seconds};
  }
};
void PrintTo(const Plant& plant, std::ostream* out) {
  *out << plant.model << plant.position << plant.kind;
}

// Of the 27, all in a full run. Otherwise the command gets nine, in which each pair of model,
// position and kind occurs, and the variable three others, in which each of them does.
std::vector<Plant> Plants(bool for_variable) {
  std::vector<Plant> plants;
  const Words models = {"threads", "processes", "asyncio"};
  const Words kinds = {"cpu", "gil", "io"};
  for (int i = 0; i < 27; ++i) {
    if (IsFullRun() || (for_variable ? i % 13 == 0 : (i / 9 + i / 3 + i) % 3 == 1)) {
      plants.push_back({models[i / 9], i / 3 % 3, kinds[i % 3]});
    }
  }
  return plants;
}

// What the pipeline says of one stage, over all its run.
struct OwnRecord {
  OwnRecord(const std::string& name, const std::string& output) {
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("stage " + name)) continue;
      double own[3] = {};
      std::istringstream(line.substr(6 + name.size())) >> own[0] >> own[1] >> own[2];
      items += own[0];
      busy_ns += own[1];
      wall_ns = std::max(wall_ns, own[2]);
    }
  }

  double items = 0;
  double busy_ns = 0;
  double wall_ns = 0;
};

void ExpectFiguresOf(const Stage& stage, const std::string& name, const std::string& output) {
  const OwnRecord own(name, output);
  // Ours begin once the stage is found, and so leave out the pipeline's filling.
  constexpr double kMargin = 0.3;
  EXPECT_NEAR(stage.items_per_second() / (1e9 * own.items / own.wall_ns), 1, kMargin) << output;
  EXPECT_NEAR(static_cast<double>(stage.item_ns()) / (own.busy_ns / own.items), 1, kMargin)
      << output;
}

// A stage waits on the side of the bottleneck, unless it or one on its other side is busy too.
// Beside two threads that hold the GIL, a light stage can wait for it as long as their items take.
void ExpectWaitsOf(int position, const v1::Finding& verdict, const Plant& plant,
                   const std::string& output) {
  const bool is_before = position < plant.position;
  for (int i = position; i >= 0 && i < verdict.stages_size(); i += is_before ? -1 : 1) {
    if (const OwnRecord own(kNames[i], output); own.busy_ns > own.wall_ns / 2) {
      EXPECT_GT(verdict.stages(i).busy(), 0.4) << output;
      return;
    }
  }
  const Stage& stage = verdict.stages(position);
  EXPECT_GT(is_before ? stage.held_back() : stage.starved(),
            is_before ? stage.starved() : stage.held_back())
      << output;
}

void ExpectVerdict(const v1::Finding& verdict, const Plant& plant, const std::string& output) {
  SCOPED_TRACE(verdict.DebugString());
  EXPECT_THAT(verdict.text(), testing::StartsWith(absl::StrCat("Stage ", kNames[plant.position])));
  ASSERT_EQ(verdict.stages_size(), 3);
  for (int i = 0; i < 3; ++i) {
    const Stage& stage = verdict.stages(i);
    EXPECT_THAT(stage.name(), testing::StartsWith(kNames[i]));
    EXPECT_EQ(stage.is_bottleneck(), i == plant.position);
    // A stage that does little may be found too late in these few seconds to be counted.
    EXPECT_TRUE(stage.items_per_second() > 0 || (i != plant.position && stage.waits_are_merged()));
    if (i != plant.position && !stage.waits_are_merged()) ExpectWaitsOf(i, verdict, plant, output);
  }
  const Stage& stage = verdict.stages(plant.position);
  ExpectFiguresOf(stage, kNames[plant.position], output);
  EXPECT_EQ(stage.concurrency(),
            plant.kind == "cpu" || (plant.kind == "gil" && plant.model == "processes") ? 1 : 2);
  const std::map<std::string, Stage::Limit> limits = {{"cpu", Stage::LIMIT_CPU},
                                                      {"gil", Stage::LIMIT_GIL},
                                                      {"io", Stage::LIMIT_IO},
                                                      {"lock", Stage::LIMIT_LOCK}};
  EXPECT_EQ(stage.limit(), limits.at(plant.kind));
  const bool helps =
      plant.kind == "io" || (plant.kind == "cpu" && std::thread::hardware_concurrency() > 1);
  EXPECT_EQ(stage.more_threads_help(), helps);
  EXPECT_THAT(verdict.text(),
              HasSubstr(helps ? "More threads would help" : "More threads would not help"));
}

class DiagnoseTest : public FindingsTest {
 protected:
  v1::Finding Diagnose(const Words& options, const Words& command) {
    Process run(Words{Cli(), "diagnose", "-o", Recording()} + options + Words{"--"} + command,
                options_);
    EXPECT_EQ(run.Wait(), 0) << run.err();
    output_ = run.out();
    errors_ = run.err();
    return First();
  }
  v1::Finding First() {
    const v1::Report report = ReportOf(Recording());
    return report.findings().empty() ? v1::Finding() : report.findings(0);
  }
};

class PlantedTest : public DiagnoseTest, public testing::WithParamInterface<Plant> {};
INSTANTIATE_TEST_SUITE_P(In, PlantedTest, testing::ValuesIn(Plants(/*for_variable=*/false)),
                         testing::PrintToStringParamName());

TEST_P(PlantedTest, IsFoundWithNoFlags) {
  const v1::Finding verdict = Diagnose({}, GetParam().Command("2"));
  ExpectVerdict(verdict, GetParam(), output_);
}

class PlantedVariableTest : public ServiceTest, public testing::WithParamInterface<Plant> {};
INSTANTIATE_TEST_SUITE_P(In, PlantedVariableTest, testing::ValuesIn(Plants(/*for_variable=*/true)),
                         testing::PrintToStringParamName());

TEST_P(PlantedVariableTest, ReachesTheOrchestratorAndTheJournal) {
  Orchestrator orchestrator(Path("db"));
  StartDaemon("[orchestrator]\naddress = " + orchestrator.grpc());
  const Words spellings = {"1", "True", "ON", "yes"};
  Process job(GetParam().Command("2.5"),
              {{"STEPSCOPE_DIAGNOSTIC_MODE=" +
                spellings[(GetParam().position + GetParam().model.size()) % 4]}});
  ASSERT_EQ(job.Wait(), 0);
  ASSERT_TRUE(daemon_->Says("stage store")) << daemon_->err();
  EXPECT_THAT(daemon_->err(), HasSubstr(absl::StrCat("Stage ", kNames[GetParam().position])));
  v1::ListFindingsResponse stored;
  ASSERT_TRUE(Eventually([&] {
    const auto runs = orchestrator.Read<v1::ListRunsResponse>("runs");
    if (runs.runs().empty() || !runs.runs(0).has_end()) return false;
    stored = orchestrator.Read<v1::ListFindingsResponse>("runs/" + runs.runs(0).id() + "/findings");
    return !stored.findings().empty();
  }));
  ExpectVerdict(stored.findings(0), GetParam(), job.out());
}

TEST_F(DiagnoseTest, TakesStagesFromFlags) {
  for (const Plant& plant :
       {Plant{"threads", 0, "lock"}, {"processes", 2, "gil"}, {"asyncio", 1, "io"}}) {
    const v1::Finding verdict =
        Diagnose({"--step", "fetch", "--step", "decode", "--step", "store"}, plant.Command("1.5"));
    ExpectVerdict(verdict, plant, output_);
    EXPECT_THAT(errors_,
                testing::ContainsRegex("ITEMS/S +AN ITEM +AT ONCE +BUSY +STARVED +HELD BACK"));
  }
}

Words OddPipeline(const std::string& name) {
  return {kDebianPython, Workload("odd_pipelines.py"), name};
}

TEST_F(DiagnoseTest, APoolsTaskMayBeALibrarysFunction) {
  for (const auto& [name, stage] :
       {std::pair("library", "Stage compress"), {"native", "Stage (native task of a pool)"}}) {
    EXPECT_THAT(Diagnose({}, OddPipeline(name)).text(),
                testing::AllOf(testing::StartsWith(stage), HasSubstr("bound by the CPU")));
  }
}

TEST_F(DiagnoseTest, AStageIsNotBlamedForASourceThatIsNotSeen) {
  EXPECT_THAT(Diagnose({}, OddPipeline("coroutine")).text(),
              HasSubstr("More threads would not help"));
}

TEST_F(DiagnoseTest, TimeoutsAndPollsAreNeitherItemsNorWork) {
  for (const auto& [name, options] :
       {std::pair("timeouts", Words()),
        {"polls", {"--step", "odd_pipelines.py:read", "--step", "odd_pipelines.py:write"}}}) {
    const v1::Finding verdict = Diagnose(options, OddPipeline(name));
    ASSERT_EQ(verdict.stages_size(), 2) << errors_;
    const int source = verdict.stages(0).is_bottleneck() ? 0 : 1;
    const Stage& consumer = verdict.stages(1 - source);
    EXPECT_NEAR(consumer.items_per_second() / verdict.stages(source).items_per_second(), 1, 0.2)
        << errors_;
    EXPECT_GT(consumer.starved(), consumer.busy()) << errors_;
  }
}

TEST_F(DiagnoseTest, AFunctionThatIsPickledByValueIsBlamedButGetsNoRate) {
  if (FrameworksPython().empty()) GTEST_SKIP() << "run ./dev pythons";
  const v1::Finding verdict = Diagnose({}, {FrameworksPython(), "-c", R"(
from joblib import Parallel, delayed
def fit_fold(fold): return sum(n * n for n in range(6_000_000 if fold == 0 else 300_000))
with Parallel(2) as pool:
    for _ in range(16): pool(delayed(fit_fold)(fold) for fold in range(8)))"});
  const auto stage = std::ranges::find_if(verdict.stages(), &Stage::is_bottleneck);
  ASSERT_NE(stage, verdict.stages().end()) << errors_;
  EXPECT_EQ(stage->name(), "fit_fold");
  EXPECT_EQ(stage->items_per_second(), 0) << errors_;
}

TEST_F(DiagnoseTest, AStageThatIsAlwaysSeenAtOnePlaceIsNotStuck) {
  const v1::Finding first = Diagnose({"--duration", "4s"}, {kDebianPython, "-c", R"(
import multiprocessing, time
def write(item): time.sleep(0.02)
with multiprocessing.Pool(1) as pool:
    # Only its wait for the first item tells it from a loop that polls.
    for item in pool.imap(time.sleep, [0.1] + [0] * 220): write(item))"});
  EXPECT_EQ(first.kind(), v1::Finding::KIND_PIPELINE) << first.text();
}

TEST_F(DiagnoseTest, AttachesToAPipelineThatGoesOn) {
  const Plant plant{"processes", 1, "io"};
  Job job(plant.Command("4"));
  ASSERT_TRUE(job->Says("ready"));
  Process diagnose({Cli(), "diagnose", job->id(), "--duration", "2s", "-o", Recording()});
  ASSERT_EQ(diagnose.Wait(), 0) << diagnose.err();
  EXPECT_THAT(diagnose.out(), HasSubstr("1. Stage decode_loop limits throughput"));
  ASSERT_EQ(job->Wait(), 0);
  ExpectVerdict(First(), plant, job->out());
}

TEST_F(DiagnoseTest, ThreadsDoNotHelpOnceAllCpusAreTaken) {
  const v1::Finding verdict = Diagnose(
      {}, Words{"taskset", "-c", "0"} + Plant{"threads", 1, "cpu"}.Command("1.5") + Words{"2"});
  EXPECT_THAT(verdict.text(),
              testing::AllOf(HasSubstr("Stage decode"), HasSubstr("bound by the CPU"),
                             HasSubstr("would not help")));
}

TEST_F(DiagnoseTest, FindsTheStagesOfNativeThreadsAndOfAShellPipeline) {
  const v1::Finding native = Diagnose({}, {Workload("named"), "pipeline"});
  EXPECT_THAT(native.text(), testing::StartsWith("Stage Upload limits throughput to")) << errors_;
  EXPECT_EQ(native.stages_size(), 3) << errors_;
  const v1::Finding shell =
      Diagnose({}, {"sh", "-c", "head -c 40000000 /dev/urandom | gzip | cat >/dev/null"});
  EXPECT_THAT(shell.text(), testing::StartsWith("Stage gzip limits")) << errors_;
}

}  // namespace
}  // namespace stepscope
