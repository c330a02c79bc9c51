#ifndef STEPSCOPE_COLLECTOR_MEMORY_ALLOCATION_PROBE_H_
#define STEPSCOPE_COLLECTOR_MEMORY_ALLOCATION_PROBE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "collector/bpf/records.h"
#include "collector/probes/debug_registers.h"

namespace stepscope {

// Looks at a process's calls of malloc in short bursts, within a budget. It has one borrowed debug
// register, which visits the allocator's sites in turn. A burst ends when the kernel has counted
// its grant down, so it is bounded even if the profiler is not running.
class AllocationProbe {
 public:
  struct Burst {
    int64_t start_ns = 0;
    // The time since its site's last burst, divided by its own length.
    double scale = 1;
  };

  AllocationProbe(const TargetProcess* process, DebugRegisters* registers, int64_t now_ns);
  ~AllocationProbe() { registers_->GiveBack(pid_, lease_); }
  AllocationProbe(const AllocationProbe&) = delete;
  AllocationProbe& operator=(const AllocationProbe&) = delete;

  void OnHit(const memory_event& event, int64_t time_ns);
  // Ends the burst if it is over, and returns it. Begins the next on thread `tid` if the budget
  // allows. A site that allocates more slowly than the process grows is visited less often.
  std::optional<Burst> Turn(int32_t tid, double growth_bytes_per_ns, int64_t now_ns);

  bool is_in_burst() const { return start_ns_ != 0; }
  int64_t since_ns() const { return since_ns_; }

 private:
  struct Site {
    Watchpoint breakpoint;
    int64_t last_end_ns = 0;
    bool is_busy = false;
    int rounds_apart = 0;
    int rounds_to_skip = 0;
  };

  void Begin(int32_t tid, int64_t now_ns);
  Burst End(double growth_bytes_per_ns, int64_t now_ns);
  void Spend(int64_t cost_ns);

  const TargetProcess* process_;
  const int32_t pid_;  // The process may go before this does.
  DebugRegisters* registers_;
  const int64_t since_ns_;
  std::vector<Site> sites_;
  size_t site_ = 0;
  int64_t credit_ns_;
  int64_t credited_ns_;  // The time up to which it has been earned.

  // Of the present burst.
  std::weak_ptr<const DebugRegisters::Lease> lease_;
  int64_t start_ns_ = 0;
  int64_t first_hit_ns_ = 0;
  int64_t last_hit_ns_ = 0;
  int hits_ = 0;
  double sampled_bytes_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_ALLOCATION_PROBE_H_
