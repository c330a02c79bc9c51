#ifndef STEPSCOPE_STEPS_NATIVE_THREAD_STACK_H_
#define STEPSCOPE_STEPS_NATIVE_THREAD_STACK_H_

#include <cstdint>
#include <optional>

#include "collector/process/target_process.h"

namespace stepscope {

// Tells a thread's own stack from those of its fibers.
class ThreadStack {
 public:
  // True where that cannot be told. `thread_pointer` may be zero.
  bool Holds(const TargetProcess& process, int32_t tid, uint64_t thread_pointer, uint64_t sp);

 private:
  struct Ranges {
    uint64_t main_end = 0;
    uint64_t pthread_start = 0;  // It ends at the thread pointer.
  };

  std::optional<Ranges> ranges_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_THREAD_STACK_H_
