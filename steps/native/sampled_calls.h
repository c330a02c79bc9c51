#ifndef STEPSCOPE_STEPS_NATIVE_SAMPLED_CALLS_H_
#define STEPSCOPE_STEPS_NATIVE_SAMPLED_CALLS_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "steps/native/call_tracker.h"

namespace stepscope {

// Infers one thread's native steps from its stacks alone, for functions that have no probes. A call
// has ended if its frame has gone, or is at a place that it could not have got to. Pure.
class SampledCalls {
 public:
  // `function` is given for a step's beginning.
  using Emit = std::function<void(StepMark mark, const StepFunction* function)>;

  explicit SampledCalls(const Moment& start) : previous_(start) {}
  // For a forked child, which is inside its parent's calls. They are not steps of its own.
  SampledCalls Forked(const Moment& start) const;

  // Calls that began before `watched_since_ns` are taken to be of unknown length.
  void OnStack(const StackObservation& seen_stack, std::span<const StepFunctionPtr> functions,
               int64_t watched_since_ns, const Emit& emit);
  void OnWaitEnd(const Moment& end) { previous_ = end; }
  void OnExec(const Moment& at, const Emit& emit);

 private:
  struct Call {
    StepFunctionPtr function;
    uint64_t slot = 0;  // As in CallTracker.
    uint64_t return_address = 0;
    uint64_t position = 0;  // In the module. Zero once it has made a tail call.
    bool is_step = false;
  };

  static std::vector<Call> CallsIn(const NativeStack& stack,
                                   std::span<const StepFunctionPtr> functions);
  static bool GoesOn(const Call& call, const Call* seen, const NativeStack& stack);
  void CloseFrom(size_t first, StepMark mark, const Emit& emit);

  std::vector<Call> calls_;  // Outermost first.
  Moment previous_;          // The end of the latest seen_stack.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_SAMPLED_CALLS_H_
