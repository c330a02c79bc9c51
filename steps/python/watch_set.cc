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
    for (const auto& [tid, slot] : process.thread_slots) {
      // An ended thread's number may be another's by now.
      if (subscription_->View(slot, tid)) RETURN_IF_ERROR(Arm(watchpoint, tid));
    }
    armed_[watchpoint].since_ns = MonotonicNow();
  }
  return absl::OkStatus();
}

absl::Status WatchSet::OnThreadStart(const TreeObserver::NewThread& thread) {
  for (auto& [watchpoint, armed] : armed_) {
    const auto creator = armed.thread_since_ns.find(thread.creator.tid);
    if (creator != armed.thread_since_ns.end() && creator->second < thread.at.time_ns) {
      armed.thread_since_ns[thread.tid] = thread.at.time_ns;
    } else {
      RETURN_IF_ERROR(Arm(Watchpoint(watchpoint), thread.tid));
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

absl::Status WatchSet::Arm(const Watchpoint& watchpoint, int32_t tid) {
  absl::StatusOr<UniqueFd> event = subscription_->Watch(tid, watchpoint);
  if (absl::IsNotFound(event.status())) return absl::OkStatus();
  if (!event.ok()) {
    armed_.erase(watchpoint);
    registers_ = absl::IsResourceExhausted(event.status()) ? armed_.size() : 0;
    return event.status();
  }
  Armed& armed = armed_[watchpoint];
  armed.events.push_back(*std::move(event));
  armed.thread_since_ns[tid] = MonotonicNow();
  return absl::OkStatus();
}

}  // namespace stepscope
