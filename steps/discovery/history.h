#ifndef STEPSCOPE_STEPS_DISCOVERY_HISTORY_H_
#define STEPSCOPE_STEPS_DISCOVERY_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

#include "absl/container/inlined_vector.h"
#include "steps/discovery/observation.h"

namespace stepscope {

// What must have come round between two paths of a thread. It misses passes, but invents few.
struct Turn {
  SiteId loop = 0;
  SiteId call = 0;  // A function that has been called again.
  // The places of the later path from this index on have been entered since the earlier one.
  size_t entered_from = SIZE_MAX;
  bool is_repeat = false;  // All that shows it is the same wait twice over.
};

// An observation, and what has happened since the one before.
struct HistoryEntry {
  bool WasArmed(ProbeId probe) const;

  Observation seen;
  TimeSplit span;        // From the end of the one before to the end of this.
  bool goes_on = false;  // It is the rest of a wait.
  int64_t began_ns = 0;  // With the earlier parts of that wait.
  Turn turn;
  // It is at the place of the sleep before it, which it may be leaving or about to begin again.
  bool may_have_turned = false;
  absl::InlinedVector<ProbeId, 4> armed;  // All the while.
};

// Where a thread is, with regard to one site.
struct Whereabouts {
  enum class State : uint8_t {
    kUnknown,
    kOutside,
    kInside,
    kSuspended,  // A coroutine or generator that is on no stack, but goes on.
  };

  // `anchor` is a site that stays on the stack while a resumable one is suspended, or zero.
  static Whereabouts Of(const HistoryEntry& entry, SiteId site, SiteId anchor);

  State state = State::kUnknown;
  size_t index = SIZE_MAX;  // In the path, if the observation has one.
  bool is_fetching = false;
  bool has_turned = false;
  bool has_reentered = false;
};

// One thread's latest observations.
class ObservationHistory {
 public:
  // Drops the oldest to stay within `max_places`. The result is valid until the next call.
  const HistoryEntry& Add(Observation seen, size_t max_places);
  void OnProbeChange(const ProbeChange& change);
  void OnHitsLost(int64_t until_ns);

  const std::deque<HistoryEntry>& entries() const { return entries_; }
  bool IsArmed(ProbeId probe) const;
  bool has_dropped() const { return has_dropped_; }

 private:
  struct Armed {
    int64_t from_ns = 0;
    int64_t until_ns = 0;
  };

  std::deque<HistoryEntry> entries_;
  std::map<ProbeId, Armed> probes_;
  size_t places_ = 0;
  bool has_dropped_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_HISTORY_H_
