#ifndef STEPSCOPE_STEPS_PINNED_LOOPS_H_
#define STEPSCOPE_STEPS_PINNED_LOOPS_H_

#include <cstdint>
#include <optional>

#include "collector/process/target_process.h"
#include "model/event.h"

namespace stepscope {

// What the sources of named steps leave to the one that follows loops. Managed code is known by
// ManagedCode::key, and a loop in it by its head.
class PinnedLoops {
 public:
  virtual ~PinnedLoops() = default;

  // For a --loop that names the header of a managed loop: has its steps made as those of a loop
  // that discovery has found.
  virtual void Pin(uint64_t code_key, uint64_t head, uint32_t series) = 0;
  // All threads of the process have had a watchpoint on that head since then. INT64_MAX says that
  // they have none from now on.
  virtual void OnWatched(const TargetProcess& process, uint64_t code_key, uint64_t head,
                         int64_t since_ns) = 0;
  // Whether a breakpoint times its passes, so that it needs no watchpoint.
  virtual bool HasLandmark(uint64_t code_key, uint64_t head) const = 0;

  // For any other --loop: has the pass that the mark begins ended when the thread leaves the loop
  // around its place. `head` is that of the innermost loop around a line, and nothing for a
  // function.
  virtual void OnManagedArrival(const StepMark& mark, uint64_t code_key,
                                std::optional<uint64_t> head) = 0;
  virtual void OnNativeArrival(const StepMark& mark, const ModulePtr& module, uint64_t address) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PINNED_LOOPS_H_
