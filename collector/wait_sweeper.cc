#include "collector/wait_sweeper.h"

#include <algorithm>

#include "base/clock.h"
#include "collector/reasons/wait_targets.h"

namespace stepscope {
namespace {

constexpr int64_t kFirstReportNs = kSecond;
constexpr int64_t kRarestReportNs = 60 * kSecond;
// Without sched_exit_tp, a wait this long gets a stack here if it got none as it began.
constexpr int64_t kStacklessWaitNs = 10 * kMillisecond;
// A sweep walks every task on the host, so sweeps are spaced to take at most this share of a core.
constexpr int64_t kDutyDivisor = 100;
// Without BPF no wait has a stack unless a sweep finds it, but a sweep walks only the target.
constexpr int64_t kThreadSweepNs = 4 * kMillisecond;
constexpr int64_t kThreadDutyDivisor = 20;

}  // namespace

bool WaitSweeper::IsDue(const Subscription::ThreadView& view, const TargetThread& thread) const {
  if (!subscription_->features().sched_exit && !view.wait_has_stack &&
      thread.wait_stack_since_ns != view.since_ns) {
    return true;
  }
  const int64_t reported_ns = std::max<int64_t>(thread.last.time_ns - view.since_ns, 0);
  const int64_t patience_ns = view.id.tid == window_tid_
                                  ? kFirstReportNs
                                  : std::clamp(reported_ns, kFirstReportNs, kRarestReportNs);
  return view.now.time_ns - view.since_ns - reported_ns >= patience_ns;
}

std::vector<Subscription::Snapshot> WaitSweeper::TakeDue(const TargetTree& tree) {
  const int64_t now = MonotonicNow();
  if (now < next_sweep_ns_) return {};
  const KernelFeatures& features = subscription_->features();
  const int64_t age_ns = features.sched_exit ? kFirstReportNs : features.bpf ? kStacklessWaitNs : 0;
  std::vector<uint32_t> slots;
  for (const auto& view : subscription_->WaitingSince(now - age_ns)) {
    const auto thread = tree.threads().find(view.id.tid);
    if (thread != tree.threads().end() && !thread->second.held && IsDue(view, thread->second)) {
      slots.push_back(view.slot);
    }
  }
  const int64_t cpu_before = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  std::vector<Subscription::Snapshot> snapshots = Take(slots);
  const int64_t cost_ns = ReadClock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
  const int64_t pause_ns = features.sched_exit ? kFirstReportNs / 2 : kStacklessWaitNs;
  next_sweep_ns_ = now + (features.bpf ? std::max(pause_ns, cost_ns * kDutyDivisor)
                                       : std::max(kThreadSweepNs, cost_ns * kThreadDutyDivisor));
  return snapshots;
}

std::vector<Subscription::Snapshot> WaitSweeper::TakeAll() {
  std::vector<uint32_t> slots;
  for (const auto& view : subscription_->WaitingSince(INT64_MAX)) slots.push_back(view.slot);
  return Take(slots);
}

std::vector<Subscription::Snapshot> WaitSweeper::Take(std::span<const uint32_t> slots) const {
  const Subscription::SnapshotReader read_managed = runtime_->WaitingThreadReader();
  return subscription_->TakeSnapshots(slots, [&](Subscription::Snapshot& snapshot) {
    read_managed(snapshot);
    StandingWaits::ReadFileOf(snapshot.record);
  });
}

}  // namespace stepscope
