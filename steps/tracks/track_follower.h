#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_FOLLOWER_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_FOLLOWER_H_

#include <cstdint>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "steps/tracks/track_look.h"

namespace stepscope {

// Tells which task or greenlet of one thread each look is of, and when they switch. Pure.
//
// A task is known by the frame of its outermost coroutine, and a greenlet by its first frame.
// Nothing shows when a track became ready, so that is taken to be the latest of three bounds:
//
//   thread   | A suspends | idle | B runs | C runs ............. | A resumes |
//                                ^ 1. The thread would not have slept with A ready.
//                                         ^ 2. If B suspended here and has resumed since, A was not
//                                              ready before it: loops serve tracks in order.
//            |<------------------------------>^ 3. No await at A's place has been shorter than
//            this.
class TrackFollower {
 public:
  // `stack` is where a track suspends, if that was seen.
  using Emit = std::function<void(TrackSwitch change, const PythonStack* stack)>;

  // `next_id` must outlive it.
  TrackFollower(const Moment& start, uint64_t* next_id, Emit emit)
      : next_id_(next_id), emit_(std::move(emit)), previous_(start) {}

  // Completes the look. Returns false if it says nothing of any track. Switches have been probed
  // since `probed_since_ns`, which may be INT64_MAX.
  bool OnLook(TrackLook& look, int64_t probed_since_ns);
  // Comes before each such mark. One from before the track resumed ends an earlier task's step.
  void TellResumeUpTo(int64_t time_ns);
  // Takes a completed look again, once the marks that it shows are out. They precede a suspension.
  void AfterLook(const TrackLook& look, int64_t probed_since_ns);
  // For a look that nobody has use for, and the end of a wait.
  void Skip(const Moment& to) { previous_ = to; }
  const Moment& previous() const { return previous_; }

 private:
  struct Track {
    uint64_t id = 0;
    TrackKind kind = TrackKind::kTask;
    uint64_t root_code = 0;
    int64_t seen_ns = 0;
    int64_t suspended_ns = 0;  // Zero unless it was seen to suspend, and has not run since.
    uint64_t place = 0;        // A hash of where that was.
    size_t depth = 0;          // Its frames at its latest look.
  };

  // Sets the look's kind of track and its frames. Returns its root frame, or null.
  const PythonFrame* FindRoot(TrackLook& look) const;
  bool IsMisleading(const TrackLook& look, uint64_t root) const;
  bool IsPassingThrough(const TrackLook& look, const PythonFrame& root) const;
  void Leave(TrackLook& look, bool is_probed);
  void Enter(TrackLook& look, const PythonFrame& root, int64_t probed_since_ns);
  void Resume(uint64_t root, const StepMark& when);
  void Suspend(const TrackLook& look, int64_t probed_since_ns);
  void Trim();

  uint64_t* next_id_;
  Emit emit_;
  Moment previous_;
  absl::flat_hash_map<uint64_t, Track> tracks_;            // By root frame.
  absl::flat_hash_map<uint64_t, uint64_t> roots_;          // By greenlet object.
  absl::flat_hash_map<uint64_t, int64_t> shortest_waits_;  // By place.
  uint64_t running_ = 0;                                   // A root frame, as is the next.
  uint64_t just_suspended_ = 0;
  uint64_t running_greenlet_ = 0;
  uint64_t loop_base_ = 0;  // The thread's first frame while a task runs.
  std::optional<StepMark> resumed_;
  std::optional<TrackSwitch> untold_resume_;
  int64_t switched_ns_ = 0;
  int64_t none_ready_ns_ = 0;  // The later of the first two bounds.
};

// A hash of the code and the instruction of the innermost frames.
uint64_t PlaceOf(const PythonStack& stack, size_t frame_count);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_FOLLOWER_H_
