#ifndef STEPSCOPE_STEPS_TRACKS_TURNS_H_
#define STEPSCOPE_STEPS_TRACKS_TURNS_H_

#include <cstdint>

#include "steps/tracks/track_calls.h"

namespace stepscope {

// Holds the cost of a process's hits to a share of its time, by timing its steps in turns. A step
// is timed if it begins in a turn, however long it takes, so the timed ones are a fair sample.
// Pure.
//
// With a share of 1%, and hits that take 9% while the probes are set:
//
//   0.0 s to 0.5 s   timing: the debt grows to 40 ms
//   0.5 s to 0.6 s   draining: no step begins, and the open ones end
//   0.6 s to 5.4 s   resting, with no probes, until the debt has been paid off
class Turns {
 public:
  explicit Turns(double share) : share_(share) {}

  void OnHit(int64_t cost_ns) { debt_ns_ += cost_ns; }
  // `is_costly` stands for what the probes cost beside their hits.
  void OnIdle(int64_t now_ns, bool has_open_steps, bool is_costly);

  bool is_resting() const { return is_resting_; }
  bool is_draining() const { return !is_resting_ && turn_.until_ns != INT64_MAX; }
  const TrackCalls::Turn& turn() const { return turn_; }

 private:
  double share_;
  TrackCalls::Turn turn_;
  bool is_resting_ = false;
  int64_t debt_ns_ = 0;
  int64_t paid_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TURNS_H_
