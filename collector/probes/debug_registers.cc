#include "collector/probes/debug_registers.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <set>

#include "base/status.h"

namespace stepscope {
namespace {

// Estimates for a virtual machine, where each write of a debug register leaves the guest.
constexpr int64_t kNsOfAHit = 6 * kMicrosecond;
constexpr int64_t kNsOfASwitch = kMicrosecond;
constexpr int64_t kSlowdownInTheLine = 7;
// Measuring holds the lock that the target needs, so it takes a small part of the time.
constexpr int64_t kRestOfMeasuring = 1000;
constexpr uint64_t kLineBytes = 64;
// Breakpoints get half of the default allowance, since sampling needs some of it too.
constexpr double kBreakpointShare = 0.005;
constexpr double kLentShare = 0.005;

bool IsWatchpoint(const std::weak_ptr<const DebugRegisters::Lease>& held) {
  const DebugRegisters::LeasePtr lease = held.lock();
  return lease != nullptr && !lease->watchpoint.executes;
}

}  // namespace

bool DebugRegisters::Lease::Grant(int hits) const {
  return ioctl(event->get(), PERF_EVENT_IOC_REFRESH, hits) == 0;
}

absl::StatusOr<DebugRegisters::LeasePtr> DebugRegisters::Open(const TargetProcess& target,
                                                              int32_t tid,
                                                              const Watchpoint& watchpoint) {
  const auto slot = target.thread_slots.find(tid);
  // An ended thread's number may be another's by now.
  if (!processes_.contains(target.pid) || slot == target.thread_slots.end() ||
      !subscription_->View(slot->second, tid)) {
    return absl::NotFoundError("the thread has ended");
  }
  ASSIGN_OR_RETURN(auto event, subscription_->Watch({target.pid, tid}, watchpoint));
  return std::make_shared<const Lease>(Lease{std::move(event), watchpoint, tid});
}

absl::StatusOr<DebugRegisters::LeasePtr> DebugRegisters::Arm(const TargetProcess& target,
                                                             int32_t tid,
                                                             const Watchpoint& watchpoint) {
  if (const auto found = processes_.find(target.pid); found != processes_.end())
    found->second.lent.clear();
  ASSIGN_OR_RETURN(LeasePtr lease, Open(target, tid, watchpoint));
  Process& process = processes_.at(target.pid);
  process.leases.push_back(lease);
  if (!watchpoint.executes && std::exchange(process.watched_until_ns, INT64_MAX) != INT64_MAX)
    process.watched_from_ns = MonotonicNow();
  return lease;
}

std::weak_ptr<const DebugRegisters::Lease> DebugRegisters::Borrow(const TargetProcess& target,
                                                                  int32_t tid,
                                                                  const Watchpoint& watchpoint) {
  absl::StatusOr<LeasePtr> lease = Open(target, tid, watchpoint);
  if (!lease.ok()) return {};
  return processes_.at(target.pid).lent.emplace_back(*std::move(lease));
}

void DebugRegisters::GiveBack(int32_t pid, const std::weak_ptr<const Lease>& borrowed) {
  if (const auto found = processes_.find(pid); found != processes_.end())
    std::erase(found->second.lent, borrowed.lock());
}

bool DebugRegisters::Allows(int32_t pid, Use use, int64_t now_ns) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return false;
  const Process& process = found->second;
  if (use == Use::kBreakpoint) return process.breakpoints.IsCheap(now_ns);
  if (use == Use::kBorrowedWatchpoint) return process.lent_watchpoints.Allows(now_ns);
  return max_overhead_ > 0 &&
         (use == Use::kRequestedWatchpoint ? process.watchpoints.Allows(now_ns)
                                           : process.watchpoints.IsCheap(now_ns));
}

bool DebugRegisters::IsHot(int32_t pid, uint64_t address) const {
  const auto found = processes_.find(pid);
  return found != processes_.end() &&
         std::ranges::count(found->second.sampled_lines, address / kLineBytes) > 0;
}

bool DebugRegisters::NeedsCloseWatch() const {
  const auto needs_it = [](const std::weak_ptr<const Lease>& held) {
    const LeasePtr lease = held.lock();
    return lease != nullptr && !(lease->watchpoint.executes && lease->watchpoint.limited);
  };
  return std::ranges::any_of(processes_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.leases, needs_it) ||
           std::ranges::any_of(entry.second.lent, IsWatchpoint);
  });
}

DebugRegisters::Cost DebugRegisters::WatchpointCostOf(int32_t pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? Cost() : found->second.cost;
}

void DebugRegisters::OnSample(const ThreadId& thread, const CpuSample& sample) {
  const auto found = processes_.find(thread.pid);
  if (found == processes_.end()) return;
  Process& process = found->second;
  const uint64_t line = sample.pc / kLineBytes;
  process.sampled_lines[process.sample_count++ % process.sampled_lines.size()] = line;
  for (const auto& held : process.leases) {
    const LeasePtr lease = held.lock();
    // A sample at the breakpoint itself has landed in a hit, which is charged as that.
    if (lease == nullptr || !lease->watchpoint.executes || lease->tid != thread.tid ||
        lease->watchpoint.address / kLineBytes != line || lease->watchpoint.address == sample.pc) {
      continue;
    }
    const int64_t lost_ns = sample.cpu_ns - sample.cpu_ns / kSlowdownInTheLine;
    side_cost_ns_ += lost_ns;
    Charge(process, /*is_breakpoint=*/true, sample.time_ns, lost_ns);
  }
  if (!sample.in_copy) return;
  const int given = subscription_->features().copy_slowdown;
  const int slowdown = given != 0 ? given : WatchedCopySlowdown();
  const bool is_watched =
      sample.time_ns >= process.watched_from_ns && sample.time_ns <= process.watched_until_ns;
  if (!is_watched && std::ranges::none_of(process.lent, IsWatchpoint))
    return process.watchpoints.OnSpared(sample.time_ns, sample.cpu_ns * (slowdown - 1));
  const int64_t lost_ns = sample.cpu_ns - sample.cpu_ns / slowdown;
  side_cost_ns_ += lost_ns;
  if (!is_watched) return process.lent_watchpoints.OnLost(sample.time_ns, lost_ns);
  Charge(process, /*is_breakpoint=*/false, sample.time_ns, lost_ns);
}

void DebugRegisters::OnHit(int32_t pid, uint64_t address, int64_t time_ns) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  for (const auto& held : found->second.leases) {
    const LeasePtr lease = held.lock();
    // The hits of a limited register are bounded by whoever grants them.
    if (lease == nullptr || lease->watchpoint.address != address) continue;
    if (!lease->watchpoint.limited && !lease->watchpoint.rationed)
      Charge(found->second, lease->watchpoint.executes, time_ns, kNsOfAHit);
    return;
  }
}

void DebugRegisters::OnIdle(int64_t now_ns) {
  const int64_t last_ns = std::exchange(idle_ns_, now_ns);
  for (auto& [pid, process] : processes_) {
    std::erase_if(process.leases, [](const auto& lease) { return lease.expired(); });
    if (process.watched_until_ns == INT64_MAX) {
      process.cost.armed_ns += now_ns - std::max(last_ns, process.watched_from_ns);
      if (std::ranges::none_of(process.leases, IsWatchpoint)) process.watched_until_ns = now_ns;
    }
    ChargeSwitches(process, now_ns);
  }
}

void DebugRegisters::ChargeSwitches(Process& process, int64_t now_ns) {
  absl::flat_hash_map<int32_t, uint32_t> before = std::exchange(process.switches, {});
  for (const auto& held : process.leases) {
    const LeasePtr lease = held.lock();
    const auto charge = [&](int32_t tid, uint32_t slot) {
      const auto view =
          process.switches.contains(tid) ? std::nullopt : subscription_->View(slot, tid);
      if (!view) return;
      process.switches[tid] = view->switches;
      const auto last = before.find(tid);
      if (last == before.end() || view->switches <= last->second) return;
      const int64_t lost_ns = (view->switches - last->second) * kNsOfASwitch;
      side_cost_ns_ += lost_ns;
      Charge(process, lease->watchpoint.executes, now_ns, lost_ns);
    };
    const std::map<int32_t, uint32_t>& slots = process.target->thread_slots;
    if (const auto own = slots.find(lease->tid); own != slots.end())
      charge(own->first, own->second);
    // Threads that have inherited it have no lease of their own. One round over them serves all.
    if (lease->watchpoint.limited || process.switches.size() == slots.size()) continue;
    for (const auto& [tid, slot] : slots) charge(tid, slot);
  }
}

void DebugRegisters::ChargeInheritance(Process& process, const NewThread& thread) {
  // Threads that are started from one that has inherited a register inherit it too.
  std::set<Watchpoint> inherited;
  for (const auto& held : process.leases) {
    if (const LeasePtr lease = held.lock(); lease != nullptr && !lease->watchpoint.limited)
      inherited.insert(lease->watchpoint);
  }
  if (inherited.empty() || thread.found_at_attach) return;
  if (thread.at.time_ns >= set_up_due_ns_) {
    set_up_ns_ = measure_set_up_ns_();
    set_up_due_ns_ = MonotonicNow() + std::max(kSecond, kRestOfMeasuring * set_up_ns_);
  }
  for (const Watchpoint& watchpoint : inherited) {
    side_cost_ns_ += set_up_ns_;
    Charge(process, watchpoint.executes, thread.at.time_ns, set_up_ns_);
  }
}

void DebugRegisters::Charge(Process& process, bool is_breakpoint, int64_t time_ns,
                            int64_t lost_ns) {
  (is_breakpoint ? process.breakpoints : process.watchpoints).OnLost(time_ns, lost_ns);
  if (!is_breakpoint) process.cost.lost_ns += lost_ns;
}

void DebugRegisters::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  if (const auto known = processes_.find(process.pid); known != processes_.end())
    return ChargeInheritance(known->second, thread);
  const OverheadMeter fresh(max_overhead_);
  const auto parent = processes_.find(thread.creator.pid);
  const OverheadMeter meter =
      parent == processes_.end() ? fresh : parent->second.childrens_watchpoints;
  processes_.emplace(process.pid, Process{&process, meter, OverheadMeter(kBreakpointShare), fresh,
                                          OverheadMeter(kLentShare)});
}

void DebugRegisters::OnThreadEnd(const TargetProcess& process, const ThreadEnd& /*end*/) {
  if (!process.thread_slots.empty()) return;
  const auto ended = processes_.extract(process.pid);
  if (const auto parent = processes_.find(process.forked_from); ended && parent != processes_.end())
    parent->second.childrens_watchpoints = ended.mapped().watchpoints;
}

}  // namespace stepscope
