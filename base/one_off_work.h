#ifndef STEPSCOPE_BASE_ONE_OFF_WORK_H_
#define STEPSCOPE_BASE_ONE_OFF_WORK_H_

#include <cstdint>

#include "base/clock.h"

namespace stepscope {

// Marks a scope whose result is kept, such as the first reading of a module's symbols. Sampling
// less often would not save its CPU time, so a run's budget leaves that out. Scopes may nest.
class OneOffWork {
 public:
  // `counts` is false where the work has been seen to recur.
  explicit OneOffWork(bool counts = true) : is_outermost_(counts && !is_inside) {
    if (!is_outermost_) return;
    is_inside = true;
    start_ns_ = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  }
  ~OneOffWork() {
    if (!is_outermost_) return;
    is_inside = false;
    thread_total_ns += ReadClock(CLOCK_THREAD_CPUTIME_ID) - start_ns_;
  }
  OneOffWork(const OneOffWork&) = delete;
  OneOffWork& operator=(const OneOffWork&) = delete;

  // The calling thread's CPU time in such scopes so far.
  static int64_t ThreadTotalNs() { return thread_total_ns; }

 private:
  static inline thread_local bool is_inside = false;
  static inline thread_local int64_t thread_total_ns = 0;

  const bool is_outermost_;
  int64_t start_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_ONE_OFF_WORK_H_
