#ifndef STEPSCOPE_STEPS_DISCOVERY_PASS_SIGNS_H_
#define STEPSCOPE_STEPS_DISCOVERY_PASS_SIGNS_H_

#include <cstdint>
#include <optional>

#include "steps/discovery/history.h"
#include "steps/discovery/landmark_tally.h"

namespace stepscope {

// How one thread's passes of one site are told apart, as far as is known.
struct PassSigns {
  // Whether a hit begins a pass, and whether such a hit would have been seen since the entry
  // before.
  bool IsLandmark(const HistoryEntry& entry, const Whereabouts& where) const {
    const Observation& seen = entry.seen;
    if (seen.kind != Observation::Kind::kHit || where.state != Whereabouts::State::kInside)
      return false;
    if (seen.arrival == site && seen.probe == head_probe) return true;
    return seen.has_path && !entry.WasArmed(head_probe) &&
           landmark == Landmark::Of(seen, where.index);
  }
  bool WasArmed(const HistoryEntry& entry) const {
    return entry.WasArmed(head_probe) || (landmark && entry.WasArmed(landmark->probe));
  }

  SiteId site = 0;
  SiteId anchor = 0;  // See Whereabouts::Of.
  SiteId outer = 0;   // The loop around it.
  bool tests_first = false;
  int64_t period_ns = 0;  // Without time on the run queue. Zero if it is not known.

  bool has_counter = false;
  bool knows_first = false;  // The counter says where a run of the loop began.
  bool shows_turns = false;  // Samples alone show most of the passes that are counted.
  uint32_t guessed_counter = 0;
  bool guess_rises_early = false;
  bool guess_rises_at_once = false;
  ProbeId head_probe = 0;  // One that is known to be at its head.
  std::optional<Landmark> landmark;
};

// Time without that on the run queue, so that a busy host changes no decision.
inline int64_t OwnNs(const TimeSplit& time) { return time.cpu_ns + time.blocked_ns; }

// Passes seldom take under a quarter of their usual time.
inline bool CouldRunIn(int64_t passes, int64_t span_ns, int64_t period_ns) {
  return static_cast<double>(passes) * static_cast<double>(period_ns) <= 4.0 * span_ns;
}

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_PASS_SIGNS_H_
