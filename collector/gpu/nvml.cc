#include "collector/gpu/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

// Codes, and the structs of NVML's interface.
constexpr int kNvmlDriverNotLoaded = 9;
constexpr int kNvmlFunctionNotFound = 13;
constexpr uint32_t kGpmVersion = 1;
constexpr uint32_t kGpmSmActivity = 2;

struct NvmlUtilization {
  uint32_t gpu_percent;
  uint32_t memory_percent;
};
struct NvmlMemory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};
struct GpmSupport {
  uint32_t version;
  uint32_t is_supported;
};
struct GpmMetric {
  uint32_t id;
  int32_t status;
  double value;
  const char* names[3];
};
struct GpmRequest {
  uint32_t version;
  uint32_t metric_count;
  void* earlier;
  void* later;
  GpmMetric metrics[1024];  // The array grows with each driver, and has 333 in the latest.
};

constexpr uint32_t kMaxGpus = 64;
constexpr uint32_t kMaxGpuProcesses = 1024;
constexpr uint64_t kMostGpuBytes = uint64_t{1} << 48;

// The driver has been seen to give impossible percentages.
std::optional<float> ShareOfPercent(double percent) {
  if (!(percent >= 0 && percent <= 100)) return std::nullopt;
  return static_cast<float>(percent / 100);
}

// The other reasons, such as idleness and clocks that a user has set, are no throttling.
GpuReading::Throttle ThrottleOf(uint64_t reasons) {
  constexpr uint64_t kPowerCap = 0x4;
  constexpr uint64_t kThermal = 0x20 | 0x40;
  constexpr uint64_t kSlowdownOrPowerBrake = 0x8 | 0x80;
  if ((reasons & kThermal) != 0) return GpuReading::Throttle::kTemperature;
  if ((reasons & kSlowdownOrPowerBrake) != 0) return GpuReading::Throttle::kHardware;
  return (reasons & kPowerCap) != 0 ? GpuReading::Throttle::kPowerLimit
                                    : GpuReading::Throttle::kNone;
}

}  // namespace

template <typename... Arguments>
int Nvml::Call(const char* name, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
  return function == nullptr ? kNvmlFunctionNotFound : function(arguments...);
}

absl::StatusOr<std::unique_ptr<Nvml>> Nvml::Open() {
  // It is never unloaded, since it may leave threads behind.
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::NotFoundError("libnvidia-ml.so.1 cannot be loaded");
  std::unique_ptr<Nvml> nvml(new Nvml(library));
  int code = nvml->Call("nvmlInit_v2");
  nvml->is_initialised_ = code == 0;
  uint32_t count = 0;
  if (code == 0) code = nvml->Call("nvmlDeviceGetCount_v2", &count);
  if (code != 0) {
    const auto describe = reinterpret_cast<const char* (*)(int)>(dlsym(library, "nvmlErrorString"));
    return absl::Status(
        code == kNvmlDriverNotLoaded ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
        absl::StrCat("NVML says '", describe == nullptr ? "error" : describe(code), "'"));
  }
  for (uint32_t index = 0; index < std::min(count, kMaxGpus); ++index) {
    Gpu gpu{index};
    // A container may be allowed only some.
    if (nvml->Call("nvmlDeviceGetHandleByIndex_v2", index, &gpu.device) != 0) continue;
    std::array<char, 97> name{};
    nvml->Call("nvmlDeviceGetName", gpu.device, name.data(), uint32_t{name.size() - 1});
    gpu.name = name.data();
    nvml->gpus_.push_back(std::move(gpu));
  }
  if (nvml->gpus_.empty()) return absl::UnavailableError("NVML gives access to no GPU");
  return nvml;
}

Nvml::~Nvml() {
  for (const Gpu& gpu : gpus_) {
    for (Handle sample : gpu.samples) {
      if (sample != nullptr) Call("nvmlGpmSampleFree", sample);
    }
  }
  if (is_initialised_) Call("nvmlShutdown");
}

std::vector<int32_t> Nvml::ProcessesOn(size_t gpu) const {
  // Each entry begins with its PID. Version 2 comes first, since the size of 3's has varied.
  constexpr std::pair<const char*, size_t> kVersions[] = {
      {"nvmlDeviceGetComputeRunningProcesses_v2", 3},
      {"nvmlDeviceGetComputeRunningProcesses_v3", 3},
      {"nvmlDeviceGetComputeRunningProcesses", 2}};
  std::vector<uint64_t> words(size_t{4} * kMaxGpuProcesses);
  std::vector<int32_t> pids;
  for (const auto& [name, words_of_an_entry] : kVersions) {
    uint32_t count = kMaxGpuProcesses;
    const int code = Call(name, gpus_[gpu].device, &count, words.data());
    if (code == kNvmlFunctionNotFound) continue;
    for (uint32_t i = 0; code == 0 && i < std::min(count, kMaxGpuProcesses); ++i)
      pids.push_back(static_cast<int32_t>(words[i * words_of_an_entry]));
    break;
  }
  return pids;
}

std::optional<GpuReading> Nvml::Read(size_t gpu) {
  Handle device = gpus_[gpu].device;
  GpuReading reading{.gpu = gpus_[gpu].index, .name = gpus_[gpu].name};
  if (NvmlUtilization use{}; Call("nvmlDeviceGetUtilizationRates", device, &use) == 0)
    reading.utilization = ShareOfPercent(use.gpu_percent);
  reading.sm_activity = ReadSmActivity(gpus_[gpu]);
  if (NvmlMemory memory{}; Call("nvmlDeviceGetMemoryInfo", device, &memory) == 0 &&
                           memory.used <= memory.total && memory.total < kMostGpuBytes) {
    reading.memory_used_bytes = static_cast<int64_t>(memory.used);
    reading.memory_total_bytes = static_cast<int64_t>(memory.total);
  }
  if (!reading.utilization && !reading.sm_activity && reading.memory_total_bytes == 0)
    return std::nullopt;
  uint32_t milliwatts = 0;
  uint32_t limit = 0;
  if (Call("nvmlDeviceGetPowerUsage", device, &milliwatts) == 0 &&
      Call("nvmlDeviceGetEnforcedPowerLimit", device, &limit) == 0 && limit != 0) {
    reading.power = ShareOfPercent(std::min(100.0 * milliwatts / limit, 100.0));
  }
  // Driver 535 gave the function a new name.
  if (uint64_t reasons = 0;
      Call("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons) == 0 ||
      Call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons) == 0) {
    reading.throttle = ThrottleOf(reasons);
  }
  return reading;
}

std::optional<float> Nvml::ReadSmActivity(Gpu& gpu) const {
  if (!gpu.has_gpm) {
    GpmSupport support{kGpmVersion};
    gpu.has_gpm = Call("nvmlGpmQueryDeviceSupport", gpu.device, &support) == 0 &&
                  support.is_supported != 0 && Call("nvmlGpmSampleAlloc", &gpu.samples[0]) == 0 &&
                  Call("nvmlGpmSampleAlloc", &gpu.samples[1]) == 0;
  }
  if (!*gpu.has_gpm) return std::nullopt;
  std::swap(gpu.samples[0], gpu.samples[1]);
  const bool had_sample = gpu.has_sample;
  gpu.has_sample = Call("nvmlGpmSampleGet", gpu.device, gpu.samples[0]) == 0;
  if (!had_sample || !gpu.has_sample) return std::nullopt;
  GpmRequest request{kGpmVersion, 1, gpu.samples[1], gpu.samples[0], {{kGpmSmActivity}}};
  if (Call("nvmlGpmMetricsGet", &request) != 0 || request.metrics[0].status != 0)
    return std::nullopt;
  return ShareOfPercent(request.metrics[0].value);
}

}  // namespace stepscope
