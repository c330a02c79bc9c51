#ifndef STEPSCOPE_STEPS_TRACKS_TURNS_H_
#define STEPSCOPE_STEPS_TRACKS_TURNS_H_

#include <cstdint>

#include "steps/tracks/track_calls.h"

namespace stepscope {

// Holds the cost of a process's hits to a share of its time, by timing its steps in turns. A step
// is timed if it begins in a turn, so the timed ones are a fair sample.
// Pure.
//
// With a share of 0.6%, and hits that take 25% while the probes are set:
//
//   0.00 s to 0.20 s   timing, until 40 ms have been spent beyond the limit for a burst
//   0.20 s to 0.22 s   draining: no step begins, and the open ones end
//   0.22 s to 8.70 s   resting, with no probes, until there is enough for the next turn
//
// A process begins with a credit, so that a short job with a modest rate has all its steps timed.
class Turns {
 public:
  explicit Turns(double share);

  void OnHit(int64_t cost_ns);
  // `is_costly` stands for what the probes cost beside their hits.
  void OnIdle(int64_t now_ns, bool has_open_steps, bool is_costly);

  bool is_resting() const { return is_resting_; }
  bool is_draining() const { return !is_resting_ && turn_.until_ns != INT64_MAX; }
  const TrackCalls::Turn& turn() const { return turn_; }

 private:
  double share_;
  TrackCalls::Turn turn_;
  bool is_resting_ = false;
  int64_t credit_ns_;
  int64_t burst_ns_ = 0;  // The recent cost beyond the limit for a burst.
  int64_t idle_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TURNS_H_
