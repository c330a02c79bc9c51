#ifndef STEPSCOPE_COLLECTOR_THREADS_THREAD_BREAKPOINTS_H_
#define STEPSCOPE_COLLECTOR_THREADS_THREAD_BREAKPOINTS_H_

#include <memory>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/perf/perf_ring.h"
#include "collector/threads/thread_event.h"

namespace stepscope {

// Breakpoints without BPF. Each has a perf ring of its own, and its hits bring only their time.
class ThreadBreakpoints {
 public:
  absl::StatusOr<Subscription::WatchEvent> Set(const ThreadId& thread,
                                               const Watchpoint& breakpoint);
  // Adds the hits so far, and removes the breakpoints whose event nobody holds any more.
  void Drain(std::vector<ThreadEvent>* events);

 private:
  struct Breakpoint {
    ThreadId thread;
    uint64_t address = 0;
    PerfRing ring;
    std::weak_ptr<const UniqueFd> holder;
  };

  std::vector<Breakpoint> breakpoints_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_THREAD_BREAKPOINTS_H_
