#ifndef STEPSCOPE_TIMELINE_THREAD_TRACKS_H_
#define STEPSCOPE_TIMELINE_THREAD_TRACKS_H_

#include <cstdint>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "model/step.h"
#include "timeline/await_stacks.h"
#include "timeline/open_steps.h"
#include "timeline/track_clock.h"

namespace stepscope {

// The tasks, greenlets and fibers of one thread. One runs at a time, so their steps never share CPU
// time. A track is kept only while it has an open step.
class ThreadTracks {
 public:
  struct Track {
    TrackKind kind;
    TrackClock clock;
    OpenSteps open;
  };

  ThreadTracks(const ThreadId& thread, TimelineSink* sink) : thread_(thread), sink_(sink) {}

  uint64_t running_id() const { return running_id_; }
  // Null if it has no open step.
  Track* running() { return Find(running_id_); }
  std::map<uint64_t, Track>& all() { return tracks_; }
  const std::map<uint64_t, Track>& all() const { return tracks_; }

  // A coroutine's named step does not say which task it is in. It is among `threads_own` until the
  // next suspension shows that.
  void On(const TrackSwitch& change, OpenSteps& threads_own);

  void OnSample(const Sample& sample) {
    if (running_id_ != 0) awaits_.OnRunning(sample.stack);
  }
  // Puts a mark on its track's clock, and makes that track if it is new.
  void Place(StepMark& mark);
  void DropIfEmpty(uint64_t id);

  // Tells the sink of a suspension that goes on.
  void TellOngoing(uint64_t id, int64_t now_ns) const;

 private:
  Track* Find(uint64_t id);
  void Resume(uint64_t id, const Moment& at, int64_t ready_ns);
  void ChargeSuspension(uint64_t id, int64_t ready_ns, int64_t end_ns);
  void SuspendRunning(const Moment& at, StackPtr stack);
  void AdoptNamedSteps(const TrackSwitch& change, OpenSteps& threads_own);
  static void NoteRun(Track& track, const Moment& now);

  ThreadId thread_;
  TimelineSink* sink_;
  std::map<uint64_t, Track> tracks_;
  absl::flat_hash_map<uint64_t, uint64_t> tracks_by_token_;
  uint64_t running_id_ = 0;
  AwaitStacks awaits_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_THREAD_TRACKS_H_
