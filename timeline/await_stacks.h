#ifndef STEPSCOPE_TIMELINE_AWAIT_STACKS_H_
#define STEPSCOPE_TIMELINE_AWAIT_STACKS_H_

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "model/stack.h"

namespace stepscope {

// A suspension's stack has only Python frames. This gives it the native frames that a running stack
// has among the same callers, so that both make one tree:
//
//   running     _start > main > run_loop > task_step > worker > parse
//   suspended            main >                        worker > fetch
//   result      _start > main > run_loop > task_step > worker > fetch
class AwaitStacks {
 public:
  void OnRunning(const StackPtr& stack) { running_ = stack; }
  // `suspended` may be null.
  StackPtr Complete(const StackPtr& suspended);

 private:
  struct Completed {
    StackPtr stack;
    size_t shared_frames = 0;
  };

  StackPtr running_;
  absl::flat_hash_map<StackPtr, Completed> completed_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_AWAIT_STACKS_H_
