#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_LOOK_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_LOOK_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "collector/python/python_stack.h"
#include "model/event.h"
#include "steps/python/python_look.h"

namespace stepscope {

// One look at the Python stack of a thread that may run tasks or greenlets.
struct TrackLook {
  enum class Kind : uint8_t {
    kSample,  // On the CPU or the run queue.
    kWait,
    kDataHit,  // Of a watchpoint on a step's code.
    // Hits of the breakpoints of switch_functions.h.
    kAwait,
    kWakeUp,
    kGreenletSwitch,
  };

  bool suspends() const { return kind == Kind::kAwait || kind == Kind::kGreenletSwitch; }
  bool HitOn(const std::optional<Watchpoint>& watchpoint) const {
    return kind == Kind::kDataHit && watchpoint && hit->address == watchpoint->address;
  }

  // For boundaries between this look and the one before. What lies between may be idle time, so
  // each guess takes half of the CPU time there and nothing else. Its error covers the whole span.
  StepMark GuessEnd() const { return Guess(previous.After({.cpu_ns = HalfCpuNs()})); }
  StepMark GuessBegin() const { return Guess(from.After({.cpu_ns = -HalfCpuNs()})); }
  int64_t HalfCpuNs() const { return Between(previous, from).cpu_ns / 2; }
  StepMark Guess(const Moment& at) const {
    return {
        .at = at,
        .sampled = true,
        .error_ns = std::max<int64_t>(from.time_ns - previous.time_ns, 0) - HalfCpuNs() + delay_ns};
  }

  Kind kind = Kind::kSample;
  const PythonStack* stack = nullptr;
  const WatchHit* hit = nullptr;
  Moment from;
  Moment to;
  int64_t delay_ns = 0;  // How long after its time the stack may have been read.
  uint64_t next_greenlet = 0;
  bool in_greenlet = false;      // The thread runs greenlets,
  bool has_step_frames = false;  // and this one is in the job's own code, or in a named step.

  // TrackFollower fills in the rest.
  Moment previous;  // The end of the thread's look before.
  uint64_t track = 0;
  TrackKind track_kind = TrackKind::kThread;
  size_t track_frames = 0;  // How many of the innermost frames are the track's.
  // A frame of the track that no earlier look has shown is younger than this. Zero if it may be
  // old.
  int64_t known_since_ns = 0;
  std::optional<StepMark> resumed;  // When, if this is the track's first look since.
  uint64_t left_track = 0;          // One that ran at the look before, and was not seen to suspend.
  bool left_has_ended = false;      // Otherwise it may have.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_LOOK_H_
