#ifndef STEPSCOPE_COLLECTOR_GPU_NVML_H_
#define STEPSCOPE_COLLECTOR_GPU_NVML_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "model/event.h"

namespace stepscope {

// NVIDIA's management library, which comes with the driver and is loaded at run time. Any call can
// take long or hang, the destructor too. Used by one thread.
class Nvml {
 public:
  // kNotFound if there is no library or no driver.
  static absl::StatusOr<std::unique_ptr<Nvml>> Open();
  ~Nvml();

  size_t gpu_count() const { return gpus_.size(); }
  // The processes that compute on a GPU. This holds the driver's lock for milliseconds.
  std::vector<int32_t> ProcessesOn(size_t gpu) const;
  // Fills in what the device tells. SM activity is for the time since the last call. Nothing if it
  // tells nothing, as when it has been lost.
  std::optional<GpuReading> Read(size_t gpu);

 private:
  using Handle = void*;
  struct Gpu {
    uint32_t index = 0;
    Handle device = nullptr;
    std::string name;
    std::optional<bool> has_gpm;
    // GPM's latest sample and a spare one.
    Handle samples[2] = {};
    bool has_sample = false;
  };

  explicit Nvml(void* library) : library_(library) {}
  // Returns NVML's code, which is zero for success. A function may be missing in this version.
  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const;
  std::optional<float> ReadSmActivity(Gpu& gpu) const;

  void* library_;
  bool is_initialised_ = false;
  std::vector<Gpu> gpus_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_GPU_NVML_H_
