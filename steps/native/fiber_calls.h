#ifndef STEPSCOPE_STEPS_NATIVE_FIBER_CALLS_H_
#define STEPSCOPE_STEPS_NATIVE_FIBER_CALLS_H_

#include <cstdint>
#include <functional>
#include <map>

#include "steps/native/call_tracker.h"

namespace stepscope {

// The calls that one thread makes on stacks other than its own, with a CallTracker for each. Pure.
//
// Nothing says where a fiber's stack ends, and the next one may begin right there. So a hit or a
// sample is a fiber's only if it lies close to where that was seen, or has one of its calls among
// its frames. Switches are not probed: each is put midway between the looks that show it.
class FiberCalls {
 public:
  struct Context {
    const CallTracker::Context& calls;
    uint64_t* next_track;
    std::function<void(TrackSwitch)> emit;
  };

  void OnHit(const CallTracker::Hit& hit, const Context& context);
  void OnStack(const StackObservation& seen, const Context& context);
  // For a look at the thread's own stack.
  void OnOwnStack(const Moment& from, const Moment& to, const Context& context);
  // Shows each tracker, with a context that puts marks on its track.
  void ForEach(const Context& context,
               const std::function<void(CallTracker&, const CallTracker::Context&)>& visit);

 private:
  struct Fiber {
    uint64_t track = 0;
    CallTracker calls;
  };
  using Fibers = std::map<uint64_t, Fiber>;  // By the stack pointer of its first hit.

  Fibers::iterator Near(uint64_t sp);
  void SwitchTo(uint64_t track, const Moment& from, const Moment& to, const Context& context);

  Fibers fibers_;
  uint64_t running_ = 0;
  Moment previous_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_FIBER_CALLS_H_
