#ifndef STEPSCOPE_COLLECTOR_PROBES_DEBUG_REGISTERS_H_
#define STEPSCOPE_COLLECTOR_PROBES_DEBUG_REGISTERS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "collector/bpf/watchpoints.h"
#include "collector/feed/subscription.h"
#include "collector/probes/overhead_meter.h"
#include "collector/process/tree_observer.h"

namespace stepscope {

// The one owner of an attachment's debug registers, and of what they cost the target:
//
//   any register       each hit, each context switch, and each new thread that inherits it
//   a watchpoint       on some CPUs, block copies take many times as long
//   a breakpoint       code in the same cache line runs several times slower, hit or not
//
// Whoever holds a register asks at each round whether it may keep it.
class DebugRegisters final : public TreeObserver {
 public:
  static constexpr size_t kCount = 4;  // Of a thread.

  enum class Use : uint8_t {
    kRequestedWatchpoint,  // For a step that the user has named.
    kOptionalWatchpoint,
    kBorrowedWatchpoint,
    kBreakpoint,
  };

  // A register is armed for as long as this is held.
  struct Lease {
    Subscription::WatchEvent event;
    Watchpoint watchpoint;
    int32_t tid = 0;

    // Lets a limited one have that many more hits.
    bool Grant(int hits) const;
  };
  using LeasePtr = std::shared_ptr<const Lease>;

  struct CpuSample {
    int64_t time_ns = 0;
    int64_t cpu_ns = 0;
    uint64_t pc = 0;  // Zero in the kernel.
    bool in_copy = false;
  };

  DebugRegisters(Subscription* subscription, double max_overhead,
                 std::function<int64_t()> measure_set_up_ns = MeasureWatchpointSetUpNs)
      : subscription_(subscription),
        max_overhead_(max_overhead),
        measure_set_up_ns_(std::move(measure_set_up_ns)) {}

  // Fails as WatchpointError says.
  absl::StatusOr<LeasePtr> Arm(const TargetProcess& process, int32_t tid,
                               const Watchpoint& watchpoint);
  // Arms a register that nobody else needs, so any later Arm in the process takes it back. It uses
  // up none of the others' allowances. The borrower bounds its cost and tells that to AddSideCost,
  // but for a watchpoint's slower copies, on which it asks Allows.
  std::weak_ptr<const Lease> Borrow(const TargetProcess& process, int32_t tid,
                                    const Watchpoint& watchpoint);
  void GiveBack(int32_t pid, const std::weak_ptr<const Lease>& borrowed);
  void AddSideCost(int64_t lost_ns) { side_cost_ns_ += lost_ns; }

  bool Allows(int32_t pid, Use use, int64_t now_ns) const;
  // Whether the process has lately been sampled in the cache line of this address.
  bool IsHot(int32_t pid, uint64_t address) const;

  // Whether any is armed whose cost only its holder's quick reply limits. The kernel limits that of
  // a breakpoint with a grant.
  bool NeedsCloseWatch() const;

  double max_overhead() const { return max_overhead_; }
  // What a process has lost to watchpoints, and the time for which it has had them.
  struct Cost {
    int64_t lost_ns = 0;
    int64_t armed_ns = 0;
  };
  Cost WatchpointCostOf(int32_t pid) const;
  // Of all processes, without the hits themselves.
  int64_t side_cost_ns() const { return side_cost_ns_; }

  void OnSample(const ThreadId& thread, const CpuSample& sample);
  void OnHit(int32_t pid, uint64_t address, int64_t time_ns);
  void OnIdle(int64_t now_ns);

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& /*process*/, int32_t /*tid*/, const Moment& /*at*/) override {}
  void OnCodeChange(const TargetProcess& /*process*/, CodeChange /*change*/, int64_t /*time_ns*/,
                    std::span<const ModulePtr> /*expected*/) override {}

 private:
  struct Process {
    const TargetProcess* target;
    OverheadMeter watchpoints;
    OverheadMeter breakpoints;
    // Each child goes on from the last one that ended, or short ones would never be judged.
    OverheadMeter childrens_watchpoints;
    OverheadMeter lent_watchpoints;
    std::vector<std::weak_ptr<const Lease>> leases;
    std::vector<LeasePtr> lent;
    // The latest span with a watchpoint. Samples come a round after it has begun or ended.
    int64_t watched_from_ns = INT64_MAX;
    int64_t watched_until_ns = 0;
    Cost cost;
    absl::flat_hash_map<int32_t, uint32_t> switches;  // Of the threads that have a register.
    std::array<uint64_t, 64> sampled_lines{};
    size_t sample_count = 0;
  };

  absl::StatusOr<LeasePtr> Open(const TargetProcess& process, int32_t tid,
                                const Watchpoint& watchpoint);
  void ChargeSwitches(Process& process, int64_t now_ns);
  void ChargeInheritance(Process& process, const NewThread& thread);
  static void Charge(Process& process, bool is_breakpoint, int64_t time_ns, int64_t lost_ns);

  Subscription* subscription_;
  const double max_overhead_;
  const std::function<int64_t()> measure_set_up_ns_;
  absl::node_hash_map<int32_t, Process> processes_;
  int64_t side_cost_ns_ = 0;
  int64_t idle_ns_ = 0;
  int64_t set_up_ns_ = 0;  // Of one register, as last measured.
  int64_t set_up_due_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROBES_DEBUG_REGISTERS_H_
