#ifndef STEPSCOPE_COLLECTOR_WAIT_SWEEPER_H_
#define STEPSCOPE_COLLECTOR_WAIT_SWEEPER_H_

#include <cstdint>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/runtime/runtime.h"
#include "collector/target_tree.h"

namespace stepscope {

// Takes the stacks of threads that stay off the CPU, since they send no record until they wake.
// A wait is reported after a second, and then each time that it has doubled, up to once a minute,
// so sleeping threads cost next to nothing.
class WaitSweeper {
 public:
  // The waits of `window_tid` are reported every second, because its windows wait for them.
  WaitSweeper(Subscription* subscription, const Runtime* runtime, int32_t window_tid)
      : subscription_(subscription), runtime_(runtime), window_tid_(window_tid) {}

  std::vector<Subscription::Snapshot> TakeDue(const TargetTree& tree);
  std::vector<Subscription::Snapshot> TakeAll();
  // By when TakeDue should be called, if that is sooner than the rings are drained anyway.
  int64_t due_ns() const { return subscription_->features().bpf ? INT64_MAX : next_sweep_ns_; }

 private:
  std::vector<Subscription::Snapshot> Take(std::span<const uint32_t> slots) const;
  bool IsDue(const Subscription::ThreadView& view, const TargetThread& thread) const;

  Subscription* subscription_;
  const Runtime* runtime_;
  const int32_t window_tid_;
  int64_t next_sweep_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_WAIT_SWEEPER_H_
