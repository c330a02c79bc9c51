#ifndef STEPSCOPE_TIMELINE_TRACK_CLOCK_H_
#define STEPSCOPE_TIMELINE_TRACK_CLOCK_H_

#include <cstdint>
#include <vector>

#include "model/event.h"

namespace stepscope {

// The totals of a task, greenlet or fiber. While it runs they grow as its thread's do, and while it
// is suspended all time counts as blocked:
//
//   thread    |  A runs  | idle |  B runs  |  A runs  |
//   A         |   CPU    |   await  | behind |  CPU   |
//                                   ^ ready
class TrackClock {
 public:
  // It begins running.
  explicit TrackClock(const Moment& thread_at) : own_(thread_at), thread_(thread_at) {}

  bool is_running() const { return is_running_; }
  // Its totals at its latest switch.
  const Moment& switched() const { return own_; }
  // Its totals at one of the thread's moments, and no earlier than its latest switch.
  Moment At(const Moment& thread_at) const;

  // `stack` may be null.
  void Suspend(const Moment& thread_at, StackPtr stack);
  void Resume(const Moment& thread_at);
  // Counts up to that moment as if it had switched there, and goes on as it was.
  void Switch(const Moment& thread_at);
  // The suspension up to `end_ns`, as an await and as time behind other tracks. Either may be
  // absent.
  std::vector<Sample> Suspension(int64_t ready_ns, int64_t end_ns) const;

 private:
  Moment own_;
  Moment thread_;
  bool is_running_ = true;
  StackPtr awaiting_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_TRACK_CLOCK_H_
