#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_NOTICES_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_NOTICES_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "collector/symbols/raw_events.h"
#include "steps/tracks/track_probes.h"
#include "steps/tracks/tracked_code.h"

namespace stepscope {

// Tells the user, once each, of the ways in which tracks' steps fall short of being all and exact.
class TrackNotices {
 public:
  explicit TrackNotices(RawEvents* output) : output_(output) {}

  // A step of the code has begun by a guess.
  void OnUnwatched(const TrackedCode& code, const TrackProbes& probes);
  void OnSwitchesUnseen(std::string reason);
  // A process has had a turn, and a rest after it.
  void OnTurn(int64_t timed_ns, int64_t untimed_ns);

 private:
  RawEvents* output_;
  absl::flat_hash_set<uint64_t> noted_codes_;
  bool has_noted_copies_ = false;
  bool has_noted_switches_ = false;
  int64_t timed_ns_ = 0;
  int64_t untimed_ns_ = 0;
  double noted_share_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_NOTICES_H_
