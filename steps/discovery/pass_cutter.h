#ifndef STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_
#define STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_

#include <cstdint>
#include <deque>
#include <functional>

#include "model/event.h"
#include "steps/discovery/loop_choice.h"
#include "steps/discovery/trail.h"

namespace stepscope {

// Cuts one thread's time into the passes of one loop. Exact arrivals count where there are any,
// then measured ones, and else sights. Unlike one of --loop, a pass also ends where the thread
// leaves the loop, so that what follows the last is not charged to it. Pure.
class PassCutter {
 public:
  // The marks lack their thread and series.
  using Emit = std::function<void(StepMark)>;

  struct Loop {
    int64_t period_ns = 0;
    bool can_be_left = true;  // Being off the stack does not say so for a coroutine or a function.
  };

  // `is_outside` says that the thread is known to be outside the loop at `start`.
  PassCutter(const Loop& loop, const Moment& start, bool is_outside)
      : loop_(loop), previous_(start), is_outside_(is_outside) {}

  void Use(const Measurement& measurement);
  void OnSight(const Sight& sight, bool is_inside, bool has_turned, const Emit& emit);
  void OnExactArrival(const Moment& at, const Emit& emit);
  void OnProbesGone() { is_exact_ = false; }
  // The thread has been seen elsewhere at `noticed`.
  void Leave(const Moment& noticed, const Emit& emit);

  bool in_pass() const { return in_pass_; }

 private:
  void ArriveAsMeasured(const Moment& noticed, int64_t until_ns, const Emit& emit);
  void Arrive(StepMark mark, const Emit& emit);
  StepMark Midway(const Moment& noticed) const;

  Loop loop_;
  Moment previous_;  // The latest that is known of the thread.
  bool is_outside_;
  bool is_exact_ = false;
  bool in_pass_ = false;
  bool seen_in_pass_ = false;
  int64_t pass_start_ns_ = 0;
  int64_t measured_from_ns_ = 0;
  int64_t measured_until_ns_ = 0;
  std::deque<int64_t> measured_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_
