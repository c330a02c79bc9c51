#include "steps/python/watch_set.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace stepscope {

absl::Status WatchSet::Change(const TargetProcess& process, std::span<const Watchpoint> wanted) {
  std::erase_if(armed_,
                [&](const auto& entry) { return std::ranges::count(wanted, entry.first) == 0; });
  for (const Watchpoint& watchpoint : wanted) {
    if (armed_.contains(watchpoint)) continue;
    for (const auto& [tid, slot] : process.thread_slots)
      RETURN_IF_ERROR(Arm(process, watchpoint, tid));
    armed_[watchpoint].since_ns = MonotonicNow();
  }
  return absl::OkStatus();
}

absl::Status WatchSet::OnThreadStart(const TargetProcess& process,
                                     const TreeObserver::NewThread& thread) {
  for (auto& [watchpoint, armed] : armed_) {
    const auto creator = armed.thread_since_ns.find(thread.creator.tid);
    if (creator != armed.thread_since_ns.end() && creator->second < thread.at.time_ns) {
      armed.thread_since_ns[thread.tid] = thread.at.time_ns;
    } else {
      RETURN_IF_ERROR(Arm(process, Watchpoint(watchpoint), thread.tid));
      armed.since_ns = MonotonicNow();
    }
  }
  return absl::OkStatus();
}

void WatchSet::OnThreadEnd(int32_t tid) {
  for (auto& [watchpoint, armed] : armed_) armed.thread_since_ns.erase(tid);
}

int64_t WatchSet::Since(const Watchpoint& watchpoint) const {
  const auto found = armed_.find(watchpoint);
  return found == armed_.end() ? INT64_MAX : found->second.since_ns;
}

absl::Status WatchSet::Arm(const TargetProcess& process, const Watchpoint& watchpoint,
                           int32_t tid) {
  absl::StatusOr<DebugRegisters::LeasePtr> lease = broker_->Arm(process, tid, watchpoint);
  if (absl::IsNotFound(lease.status())) return absl::OkStatus();
  if (!lease.ok()) {
    armed_.erase(watchpoint);
    registers_ = absl::IsResourceExhausted(lease.status()) ? armed_.size() : 0;
    return lease.status();
  }
  Armed& armed = armed_[watchpoint];
  armed.leases.push_back(*std::move(lease));
  armed.thread_since_ns[tid] = MonotonicNow();
  return absl::OkStatus();
}

}  // namespace stepscope
