#ifndef STEPSCOPE_COLLECTOR_GPU_GPU_WATCH_H_
#define STEPSCOPE_COLLECTOR_GPU_GPU_WATCH_H_

#include <cstdint>
#include <optional>
#include <set>

#include "collector/gpu/gpu_poller.h"
#include "collector/process/tree_observer.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Reports the GPUs of the processes that have loaded NVIDIA's driver. Until one has, it loads
// nothing and starts no thread.
class GpuWatch final : public TreeObserver {
 public:
  explicit GpuWatch(RawEvents* output) : output_(output) {}

  // Passes on the readings so far.
  void OnIdle();
  // What reading them has taken.
  int64_t cpu_ns() const { return cpu_ns_; }

  void OnThreadStart(const TargetProcess& /*process*/, const NewThread& /*thread*/) override {}
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& /*process*/, int32_t /*tid*/, const Moment& /*at*/) override {}
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;

 private:
  RawEvents* output_;
  std::set<int32_t> pids_;
  std::optional<GpuPoller> poller_;
  bool has_told_problem_ = false;
  int64_t cpu_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_GPU_GPU_WATCH_H_
