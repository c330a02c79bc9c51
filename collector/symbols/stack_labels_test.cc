#include <cctype>
#include "collector/symbols/device_waits.h"
#include "collector/symbols/kernel_work.h"
#include "collector/symbols/mpi_waits.h"
#include "gtest/gtest.h"

namespace stepscope {
namespace {

constexpr char kCuda[] = "/usr/lib/x86_64-linux-gnu/libcuda.so.550.54.15";
constexpr char kCudart[] = "/venv/nvidia/cuda_runtime/lib/libcudart.so.12";
constexpr char kTorch[] = "/venv/torch/lib/libtorch_cuda.so";
constexpr char kLibc[] = "/lib/libc.so.6";

// A name that is a number stands for a frame without one. No module means the kernel.
using NamedFrames = std::vector<std::pair<std::string, std::string>>;

Sample SampleIn(const NamedFrames& outermost_first, ThreadState state = ThreadState::kRunning) {
  Stack stack;
  for (const auto& [name, module] : outermost_first) {
    const FunctionKind kind = module.empty()       ? FunctionKind::kKernel
                              : module == "python" ? FunctionKind::kPython
                                                   : FunctionKind::kNative;
    stack.frames.push_back(std::make_shared<Frame>(Frame{MakeFunction(
        {.name = name, .module = module, .kind = kind, .unnamed = std::isdigit(name[0]) != 0})}));
  }
  LabelKernelWork(stack);
  LabelDeviceCall(stack);
  return {.thread = {1, 1}, .state = state, .stack = std::make_shared<Stack>(std::move(stack))};
}

Reason ReasonIn(Sample sample, DeviceWaits&& waits = {}) {
  sample.awaits_device = waits.IsWait(sample);
  return sample.reason();
}

Sample Launch(const std::string& leaf) {
  return SampleIn({{"at::native::add", kTorch},
                   {"cudaLaunchKernel", kCudart},
                   {"1", kCudart},
                   {"2", kCuda},
                   {leaf, kCuda}});
}

TEST(MpiWaits, PollingInACallThatWaitsIsNoWork) {
  constexpr char kMpi[] = "/usr/lib/libmpi.so.40";
  const auto polls = [](const NamedFrames& frames) { return PollsInMpi(*SampleIn(frames).stack); };
  const auto in_reduce = [&](const std::string& leaf, const std::string& module) {
    return polls({{"solve", "/opt/job"}, {"PMPI_Allreduce", kMpi}, {"1", kMpi}, {leaf, module}});
  };
  EXPECT_TRUE(in_reduce("opal_progress", "/usr/lib/libopen-pal.so.80"));
  EXPECT_TRUE(in_reduce("pthread_mutex_lock", kLibc));
  EXPECT_FALSE(in_reduce("__memmove_avx_unaligned_erms", kLibc));
  EXPECT_FALSE(in_reduce("ompi_op_avx_2buff_add_double_avx512", kMpi));
  EXPECT_FALSE(in_reduce("merge_histograms", "/opt/job"));
  EXPECT_FALSE(polls({{"MPI_Pack", kMpi}}));
  EXPECT_FALSE(polls({{"MPI_Wait", "/opt/job"}}));
}

TEST(DeviceWaits, ANameOutsideADriverIsNoEvidence) {
  for (const char* name : {"wait_all()", "sync_device_state", "cuStreamSynchronize", "cudaMemcpy"})
    EXPECT_EQ(ReasonIn(SampleIn({{name, "/opt/job"}})), Reason::kCpu) << name;
}

TEST(DeviceWaits, CopiesAndSynchronisationsWaitHoweverTheRuntimeIsLinked) {
  const std::pair<NamedFrames, DeviceCall> shapes[] = {
      {{{"_local_scalar_dense_cuda", kTorch},
        {"cudaMemcpyAsync", kCudart},
        {"1", kCudart},
        {"2", kCuda},
        {"3", kCuda}},
       DeviceCall::kCopy},
      {{{"copy_kernel_cuda", kTorch},
        {"cudaMemcpyAsync", kCudart},
        {"2", kCuda},
        {"memcpy", kLibc}},
       DeviceCall::kCopy},
      {{{"Sync", "/opt/libown.so"},
        {"cudaStreamSynchronize", "/opt/libown.so"},
        {"__cudart1060", "/opt/libown.so"},
        {"cuStreamSynchronize", kCuda},
        {"2", kCuda}},
       DeviceCall::kSynchronize},
      {{{"Sync", "/opt/libown.so"},
        {"cudaDeviceSynchronize", "/opt/libown.so"},
        {"1", "/opt/libown.so"},
        {"2", kCuda}},
       DeviceCall::kSynchronize},
      {{{"item", kTorch},
        {"1", "/venv/torch/lib/libcudart-f7fdd8d7.so.9.0"},
        {"cuMemcpyDtoHAsync_v2", kCuda},
        {"2", kCuda}},
       DeviceCall::kCopy},
      {{{"main", "/opt/job"}, {"hipStreamSynchronize", "/opt/rocm/lib/libamdhip64.so.6"}},
       DeviceCall::kSynchronize}};
  for (const auto& [frames, call] : shapes) {
    EXPECT_EQ(SampleIn(frames).stack->device_call, call) << frames[1].first;
    EXPECT_EQ(ReasonIn(SampleIn(frames)), Reason::kDevice) << frames[1].first;
    EXPECT_EQ(ReasonIn(SampleIn(frames, ThreadState::kSleeping)), Reason::kDevice)
        << frames[1].first;
  }
}

TEST(DeviceWaits, ALaunchWaitsOnlyIfItYieldsOrReadsTheClock) {
  EXPECT_EQ(ReasonIn(Launch("3")), Reason::kCpu);
  Sample yielding = Launch("3");
  yielding.yields = true;
  EXPECT_EQ(ReasonIn(yielding), Reason::kDevice);
  EXPECT_EQ(ReasonIn(SampleIn({{"1", "/opt/stripped"}, {"2", kCuda}, {"__clock_gettime", kLibc}})),
            Reason::kDevice);
  EXPECT_EQ(ReasonIn(SampleIn({{"f", kTorch}, {"cudaStreamWaitEvent", kCudart}, {"2", kCuda}})),
            Reason::kCpu);
}

TEST(DeviceWaits, ALaunchWaitsAtALeafThatSynchronisationsHaveShown) {
  DeviceWaits waits;
  for (int i = 0; i < 3; ++i)
    waits.IsWait(SampleIn({{"f", kTorch}, {"cudaStreamSynchronize", kCudart}, {"7", kCuda}}));
  EXPECT_TRUE(waits.IsWait(Launch("7")));
  EXPECT_FALSE(waits.IsWait(Launch("8")));
}

TEST(DeviceWaits, AThreadThatStaysInOneFunctionOfTheDriverWaitsThere) {
  DeviceWaits waits;
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(waits.IsWait(Launch(std::to_string(i % 3))));
  const Sample stripped = SampleIn({{"1", "/opt/stripped"}, {"9", kCuda}});
  for (int i = 0; i < 7; ++i) EXPECT_FALSE(waits.IsWait(stripped));
  EXPECT_TRUE(waits.IsWait(stripped));
}

TEST(DeviceWaits, AnAsynchronousCopyWaitsOnlyIfSamplesStayInIt) {
  const auto copy = [](const std::string& caller, const std::string& leaf) {
    return SampleIn({{caller, kTorch}, {"cudaMemcpyAsync", kCudart}, {leaf, kCuda}});
  };
  DeviceWaits waits;
  for (int i = 0; i < 20; ++i)
    EXPECT_FALSE(waits.IsWait(copy(i % 2 == 0 ? "clone" : "cat", std::to_string(i))));
  for (const char* leaf : {"1", "2"}) waits.IsWait(copy("to", leaf));
  EXPECT_TRUE(waits.IsWait(copy("to", "3")));
}

TEST(DeviceWaits, TheDriversIdleThreadAndACallbackIntoPythonAwaitNoDevice) {
  Sample idle =
      SampleIn({{"clone3", kLibc}, {"start_thread", kLibc}, {"1", kCuda}, {"poll", kLibc}},
               ThreadState::kSleeping);
  idle.blocked_on = Reason::kDevice;
  EXPECT_EQ(ReasonIn(idle), Reason::kOtherWait);
  EXPECT_EQ(ReasonIn(SampleIn({{"cudaStreamSynchronize", kCudart}, {"callback", "python"}})),
            Reason::kCpu);
}

TEST(KernelWork, HandingARequestToADiskIsWaitingForIt) {
  EXPECT_EQ(ReasonIn(SampleIn({{"read", kLibc}, {"submit_bio_noacct", ""}, {"iowrite16", ""}})),
            Reason::kDisk);
  EXPECT_EQ(ReasonIn(SampleIn({{"read", kLibc}, {"filemap_read", ""}})), Reason::kCpu);
}

TEST(KernelWork, AFaultGoesToWhatItHasToDoFirst) {
  const auto in_fault = [](const std::string& function, ThreadState state) {
    return ReasonIn(SampleIn(
        {{"memset", kLibc}, {"asm_exc_page_fault", ""}, {"handle_mm_fault", ""}, {function, ""}},
        state));
  };
  EXPECT_EQ(in_fault("clear_page_erms", ThreadState::kRunning), Reason::kPageFault);
  EXPECT_EQ(in_fault("try_to_free_mem_cgroup_pages", ThreadState::kRunning), Reason::kReclaim);
  EXPECT_EQ(in_fault("try_to_free_pages", ThreadState::kSleeping), Reason::kReclaim);
  EXPECT_EQ(in_fault("compact_zone.isra.0", ThreadState::kRunning), Reason::kCompaction);
  EXPECT_EQ(in_fault("do_swap_page", ThreadState::kDisk), Reason::kSwap);
  EXPECT_EQ(in_fault("filemap_fault", ThreadState::kDisk), Reason::kDisk);
}

}  // namespace
}  // namespace stepscope
