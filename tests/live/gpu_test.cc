#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "gmock/gmock.h"
#include "tests/live/findings_test.h"

namespace stepscope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Runs jobs on the stand-ins of tests/workloads/gpu_stand_in.
class GpuTest : public FindingsTest {
 protected:
  using F = v1::Finding;

  void SetUp() override {
    FindingsTest::SetUp();
    options_.environment = {"STAND_IN_GPU=" + Path("gpu"), "LD_LIBRARY_PATH=" + Path("")};
    Compile("driver.c", "libcuda.so.1", {});
  }
  void Compile(const std::string& source, const std::string& library, const Words& more) {
    Tool(Words{"gcc", "-O2", "-s", "-shared", "-fPIC", "-fno-optimize-sibling-calls",
               Workload("gpu_stand_in/" + source), "-o", Path(library)} +
         more);
  }
  void InstallNvml(const Words& defines) { Compile("nvml.c", "libnvidia-ml.so.1", defines); }
  v1::Report Train(const std::string& scenario, const std::string& seconds,
                   const std::string& runtime = "libcudart-f7fdd8d7.so.12") {
    Compile("runtime.c", runtime, {Path("libcuda.so.1")});
    std::filesystem::remove(Path("gpu"));
    return Run({}, {kDebianPython, Workload("gpu_jobs.py"), Path(runtime), scenario, seconds});
  }

  double ShareSaid(const std::string& word) const {
    return static_cast<double>(Said(word).at(0)) / static_cast<double>(Said("took").at(0));
  }
  static double ShareOfDeviceWaits(const v1::Report& report) {
    double waits_ns = 0;
    double all_ns = 0;
    for (const v1::Step& step : MainSteps(report)) {
      all_ns += static_cast<double>(step.wall_ns());
      for (const v1::ReasonTime& time : step.reasons())
        waits_ns += time.reason() == v1::REASON_DEVICE ? static_cast<double>(time.wall_ns()) : 0;
    }
    return waits_ns / all_ns;
  }
};

TEST_F(GpuTest, ACopyThatSpinsUnderUnnamedFramesIsASynchronisationAtItsLine) {
  // The second has the runtime linked in.
  for (const char* runtime : {"libcudart-f7fdd8d7.so.12", "libmodel.so"}) {
    const v1::Report report = Train("item", "2.5", runtime);
    const F finding = Found(report, F::KIND_BOTTLENECK);
    EXPECT_EQ(finding.reason(), v1::REASON_DEVICE) << runtime;
    EXPECT_EQ(finding.culprit().line(), LineOf("read_loss", Workload("gpu_jobs.py")));
    EXPECT_THAT(finding.text(),
                AllOf(HasSubstr("work queued earlier"), HasSubstr("forces a synchronisation"),
                      HasSubstr("1 such wait in each step")));
    EXPECT_NEAR(ShareOfDeviceWaits(report), ShareSaid("waited"), 0.15) << runtime;
    EXPECT_THAT(report.notices(), testing::IsEmpty());
  }
}

TEST_F(GpuTest, ASynchronisationThatSleepsIsAWaitToo) {
  options_.environment.emplace_back("STAND_IN_BLOCKING_SYNC=1");
  const v1::Report report = Train("synchronize", "2.5");
  EXPECT_NEAR(ShareOfDeviceWaits(report), ShareSaid("waited"), 0.15);
}

TEST_F(GpuTest, ALaunchIntoAFullQueueWaitsButForcesNothing) {
  const v1::Report report = Train("full_queue", "2.5");
  EXPECT_NEAR(ShareOfDeviceWaits(report), ShareSaid("waited"), 0.15);
  EXPECT_THAT(Found(report, F::KIND_BOTTLENECK).text(), testing::Not(HasSubstr("forces")));
}

TEST_F(GpuTest, AGpuThatWaitsForItsHostIsIdleAndLaunchesAreNoWaits) {
  InstallNvml({"-DOLD_DRIVER", "-DREASONS=0x40"});
  const v1::Report report = Train("slow_host", "6");
  EXPECT_LT(ShareOfDeviceWaits(report), 0.02);
  const F idle = Found(report, F::KIND_GPU_IDLE);
  EXPECT_EQ(idle.culprit().function(), "prepare_batch") << idle.text();
  int percent = 0;
  ASSERT_EQ(std::sscanf(idle.text().c_str(), "GPU 1 is idle for %d%%", &percent), 1) << idle.text();
  EXPECT_NEAR(percent, 100 * (1 - ShareSaid("kernels")), 8);
  EXPECT_THAT(Found(report, F::KIND_GPU_THROTTLED).text(),
              HasSubstr("GPU 1 was throttled by its temperature"));
}

TEST_F(GpuTest, StepsThatWaitForTheirOwnBusyGpuAreGpuBound) {
  InstallNvml({});
  const v1::Report report = Train("full_queue", "6");
  EXPECT_THAT(Found(report, F::KIND_GPU_BOUND).text(), HasSubstr("GPU-bound: GPU 1 has"));
  EXPECT_EQ(CountOf(report, F::KIND_GPU_IDLE) + CountOf(report, F::KIND_GPU_THROTTLED), 0)
      << Texts(report);
}

TEST_F(GpuTest, ASharedGpuOrOneWithFewBusySmsDoesNotMakeStepsGpuBound) {
  InstallNvml({"-DSHARED"});
  EXPECT_THAT(Found(Train("full_queue", "6"), F::KIND_BOTTLENECK).text(),
              HasSubstr("Other processes use it too"));
  InstallNvml({"-DSM_PERCENT=15"});
  options_.environment.emplace_back("RANK=3");
  EXPECT_THAT(Found(Train("full_queue", "6"), F::KIND_BOTTLENECK).text(),
              HasSubstr("probably waiting for other ranks"));
}

TEST_F(GpuTest, ACallThatHangsHoldsUpNothingAndIsTold) {
  InstallNvml({"-DHANGS"});
  const v1::Report report = Train("item", "7.5");
  EXPECT_EQ(Found(report, F::KIND_BOTTLENECK).reason(), v1::REASON_DEVICE);
  EXPECT_THAT(report.notices(), testing::ElementsAre(HasSubstr("NVML does not answer")));
}

TEST_F(GpuTest, ABrokenDriverIsToldAndAMissingOneIsNot) {
  InstallNvml({"-DINIT_ERROR=18"});
  EXPECT_THAT(Train("item", "1.5").notices(), testing::Contains(HasSubstr("version mismatch")));
  InstallNvml({"-DINIT_ERROR=9"});
  EXPECT_EQ(testing::Value(Train("item", "1.5").notices(), testing::Contains(HasSubstr("GPU"))),
            std::filesystem::exists("/proc/driver/nvidia"));
}

TEST_F(GpuTest, AJobWithoutTheDriverDoesNotHaveNvmlLoaded) {
  InstallNvml({});
  Run({}, {"sleep", "0.5"});
  EXPECT_FALSE(std::filesystem::exists(Path("gpu")));
}

}  // namespace
}  // namespace stepscope
