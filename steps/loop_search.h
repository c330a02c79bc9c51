#ifndef STEPSCOPE_STEPS_LOOP_SEARCH_H_
#define STEPSCOPE_STEPS_LOOP_SEARCH_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "model/event.h"

namespace stepscope {

// Whether a thread that is likelier to drive the job has a loop, or works and may show one.
enum class Rival : uint8_t { kNone, kUndecided, kHasSteps };

// What the search for tasks' steps and requests shares with the search for a thread's loops.
class LoopSearch {
 public:
  virtual ~LoopSearch() = default;

  // While a thread is hidden, its loops are no steps and get no probes.
  virtual void Hide(const ThreadId& thread, bool is_hidden) = 0;
  // The thread has steps from elsewhere, so those behind it need none. Zero takes that back.
  virtual void OnOtherStep(int32_t tid, int64_t time_ns) = 0;
  virtual Rival RivalOf(const ThreadId& thread,
                        absl::FunctionRef<bool(int32_t tid)> is_exempt) const = 0;
  // Has events from this time on held back for late marks, in place of any earlier such wish.
  virtual void HoldFrom(int64_t time_ns) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LOOP_SEARCH_H_
