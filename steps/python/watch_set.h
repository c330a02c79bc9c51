#ifndef STEPSCOPE_STEPS_PYTHON_WATCH_SET_H_
#define STEPSCOPE_STEPS_PYTHON_WATCH_SET_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "collector/probes/debug_registers.h"
#include "collector/process/tree_observer.h"

namespace stepscope {

// The watchpoints that all threads of one process have. Destroying it removes them.
class WatchSet {
 public:
  explicit WatchSet(DebugRegisters* broker) : broker_(broker) {}

  // Those that are set already stay as they are. On failure registers() has gone down, and the
  // caller plans again.
  absl::Status Change(const TargetProcess& process, std::span<const Watchpoint> wanted);
  // Gives a thread those that it has not inherited. Fails as Change does.
  absl::Status OnThreadStart(const TargetProcess& process, const TreeObserver::NewThread& thread);
  void OnThreadEnd(int32_t tid);

  // How many it can hold. A debugger or another profiler may have taken some.
  size_t registers() const { return registers_; }
  // Whoever took some may have given them back.
  void TryAllRegisters() { registers_ = DebugRegisters::kCount; }
  // From when all threads have had it; INT64_MAX if it is not set.
  int64_t Since(const Watchpoint& watchpoint) const;

 private:
  struct Armed {
    // One outlives its thread, for those that inherited from it.
    std::vector<DebugRegisters::LeasePtr> leases;
    absl::flat_hash_map<int32_t, int64_t> thread_since_ns;
    int64_t since_ns = 0;
  };

  // On failure it removes the watchpoint from every thread.
  absl::Status Arm(const TargetProcess& process, const Watchpoint& watchpoint, int32_t tid);

  DebugRegisters* broker_;
  std::map<Watchpoint, Armed> armed_;
  size_t registers_ = DebugRegisters::kCount;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_WATCH_SET_H_
