#ifndef STEPSCOPE_STEPS_PYTHON_LOOP_HEADERS_H_
#define STEPSCOPE_STEPS_PYTHON_LOOP_HEADERS_H_

#include <cstdint>

#include "collector/process/target_process.h"

namespace stepscope {

// Makes the steps of a --loop that names a loop's header, as it does those of a loop that it has
// found. A loop is known by ManagedCode::key and its head.
class LoopHeaders {
 public:
  virtual ~LoopHeaders() = default;

  virtual void Pin(uint64_t code_key, uint64_t head, uint32_t series) = 0;
  // All threads of the process have had a watchpoint on its head since then. INT64_MAX says that
  // they have none from now on.
  virtual void OnWatched(const TargetProcess& process, uint64_t code_key, uint64_t head,
                         int64_t since_ns) = 0;
  // Whether a breakpoint times its passes in the process, so that it needs no watchpoint.
  virtual bool HasLandmark(const TargetProcess& process, uint64_t code_key,
                           uint64_t head) const = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_LOOP_HEADERS_H_
