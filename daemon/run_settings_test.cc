#include "daemon/run_settings.h"

#include <filesystem>

#include "base/host.h"
#include "daemon/pod.h"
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
  TakeJob(JobMembership::In(environment), &run);
  EXPECT_EQ(run.job(), "77");
  EXPECT_EQ(run.rank(), 10);
  run.set_rank(0);
  TakeJob(JobMembership::In(environment), &run);
  EXPECT_EQ(run.rank(), 0);
}

TEST(RunSettings, AJobWithoutAnIdIsNamedByWhereItsRanksMeet) {
  const auto membership = [](const std::string& address, const std::string& rank) {
    return JobMembership::In(std::vector<std::string>{
        "TORCHELASTIC_RUN_ID=none", "MASTER_PORT=29500", "WORLD_SIZE=4", address, rank});
  };
  EXPECT_EQ(membership("MASTER_ADDR=gpu-0", "RANK=3").job, "gpu-0:29500");
  EXPECT_EQ(membership("MASTER_ADDR=gpu-0", "RANK=3").world_size, 4U);
  EXPECT_EQ(membership("MASTER_ADDR=127.0.0.1", "RANK=3").job, HostName() + ":29500");
  EXPECT_EQ(membership("MASTER_ADDR=gpu-0", "").job, "");
  const std::vector<std::string> in_pod = {"MASTER_ADDR=localhost", "MASTER_PORT=29500", "RANK=0",
                                           "HOSTNAME=train-0"};
  EXPECT_EQ(JobMembership::In(in_pod).job, "train-0:29500");
}

TEST(Pods, AreFoundUnderEitherCgroupDriver) {
  const std::string logs = testing::TempDir() + "pods";
  const std::string uid = "2c48913c-b29f-11e7-9350-020968147796";
  std::filesystem::create_directories(logs + "/ml_train-0_" + uid);
  for (const std::string& cgroups :
       {"4:cpu,cpuacct:/kubepods/burstable/pod" + uid + "/bca8\n",
        std::string("0::/kubepods.slice/kubepods-pod2c48913c_b29f_11e7_9350_020968147796.slice/"
                    "cri-containerd-bca8.scope\n")}) {
    EXPECT_EQ(FindPod(cgroups, logs).value_or(v1::Pod()).ShortDebugString(),
              "uid: \"" + uid + "\" name: \"train-0\" namespace: \"ml\"");
    EXPECT_EQ(FindPod(cgroups, "/absent").value_or(v1::Pod()).uid(), uid);
  }
  EXPECT_FALSE(FindPod("0::/system.slice/podman.service\n", logs));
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
