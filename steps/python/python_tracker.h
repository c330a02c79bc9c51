#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_TRACKER_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_TRACKER_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/repeat_filter.h"
#include "steps/python/python_calls.h"
#include "steps/python/python_look.h"

namespace stepscope {

// Turns one thread's watchpoint hits and Python stacks into step marks. Pure.
class PythonTracker {
 public:
  using Emit = std::function<void(StepMark mark, const StepCode* code)>;

  PythonTracker(const Moment& start, bool found_at_attach, Emit emit);
  // For a forked child, whose `codes` are copies of its parent's.
  void InheritCalls(const PythonTracker& parent, const StepCodes& codes) {
    calls_ = parent.calls_.Forked(codes);
  }

  // The thread had this stack from `from` to `to`. `hit` is null for a sample or a wait.
  void OnStack(const Moment& from, const Moment& to, const PythonStack& stack, const WatchHit* hit,
               const StepCodes& codes);
  void OnWaitEnd(const Moment& end) { look_.previous = end; }
  void set_delay_ns(int64_t delay_ns) { look_.delay_ns = delay_ns; }
  void OnHitsLost(int64_t until_ns) { look_.hits_lost_until_ns = until_ns; }
  void OnExec(const Moment& at);
  void OnEnd() { calls_.Settle(look_); }

 private:
  struct Loop {
    StepCodePtr code;
    FramePosition position;
    FramePosition caller;
    std::optional<CallerPass> caller_pass;
  };

  // Whether the look's hit is the innermost frame's arrival at a code's entry or line.
  bool Arrives(const StepCode& code) const;
  void FollowLoops(bool is_new_arrival);

  PythonLook look_;
  PythonCalls calls_;
  std::vector<Loop> loops_;
  absl::flat_hash_map<uint64_t, RepeatFilter> arrivals_;  // By watched address.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_TRACKER_H_
