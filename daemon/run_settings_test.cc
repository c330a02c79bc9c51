#include "daemon/run_settings.h"

#include "tests/support/protos.h"

namespace stepscope {
namespace {

absl::StatusOr<RunSettings> Settings(const std::string& text) {
  return RunSettings::From(FromText<v1::AttachRequest>(text), 7);
}

TEST(RunSettings, DefaultsToOneSecondWindowsAt99Hz) {
  const auto settings = Settings("");
  EXPECT_EQ(settings->run.hz(), 99);
  EXPECT_EQ(settings->run.series(0).name(), "window");
  EXPECT_EQ(settings->collector.window_ns, 1'000'000'000);
}

TEST(RunSettings, RefusesWhatCannotWork) {
  for (const char* text :
       {"hz: 99999", "duration_ns: -1", "max_overhead: -1", "max_overhead: nan", "max_overhead: 11",
        "event: 'nope'", "series { kind: KIND_WINDOW }",
        "series { name: 'f' kind: KIND_CALL } series { name: 'f' kind: KIND_LOOP }"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Settings(text).status())) << text;
  }
}

TEST(RunSettings, TheInnermostLauncherNamesTheRankAndAFlagOverridesIt) {
  const std::vector<std::string> environment = {"SLURM_PROCID=1", "LOCAL_RANK=2", "RANK=10",
                                                "TORCHELASTIC_RUN_ID=none", "SLURM_JOB_ID=77"};
  v1::Run run;
  TakeJobFromEnvironment(environment, &run);
  EXPECT_EQ(run.job(), "77");
  EXPECT_EQ(run.rank(), 10);
  run.set_rank(0);
  TakeJobFromEnvironment(environment, &run);
  EXPECT_EQ(run.rank(), 0);
}

TEST(RunSettings, TheOverheadIsOnePercentUnlessAPercentageIsGiven) {
  EXPECT_EQ(Settings("")->collector.max_overhead, 0.01);
  const v1::AttachRequest request =
      ParseVariable("--max-overhead 5% --trace-discovery")->value_or(v1::AttachRequest());
  const auto settings = RunSettings::From(request, 7);
  EXPECT_EQ(settings->collector.max_overhead, 0.05);
  EXPECT_TRUE(settings->steps.traces_discovery);
  for (const std::string bad : {"5", "0%", "-1%", "nan%", "1001%", "%"})
    EXPECT_FALSE(ParseVariable("--max-overhead " + bad).ok()) << bad;
}

}  // namespace
}  // namespace stepscope
