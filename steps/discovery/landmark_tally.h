#ifndef STEPSCOPE_STEPS_DISCOVERY_LANDMARK_TALLY_H_
#define STEPSCOPE_STEPS_DISCOVERY_LANDMARK_TALLY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "steps/discovery/history.h"

namespace stepscope {

// A probe's hits with one stack below a loop.
struct Landmark {
  bool operator==(const Landmark&) const = default;
  // Of a hit with a path, for the loop at this index in it.
  static Landmark Of(const Observation& hit, size_t index);

  ProbeId probe = 0;
  uint64_t signature = 0;
};

// Finds, among the hits within one loop, a landmark that comes once in each pass, as it begins.
// With x for a sample, and | where the loop is seen to come round:
//
//   | A B B x C x | A B B x C | A B B x x C |
//
// A is early in each pass. So is B, which will do if the loop has a counter to tell its first hit
// from its second. C is not: a sample has come before it.
class LandmarkTally {
 public:
  // `is_new_pass` is by the loop's counter if it has one, and else by its turns.
  void Add(const HistoryEntry& entry, size_t index, bool is_new_pass, bool has_counter);
  void OnLeave();

  // The earliest in the pass that is good, preferring those that are armed. Of two at one place, it
  // is the one whose probe has fewer hits.
  const std::optional<Landmark>& best() const { return best_; }
  // Whether the probe has had its trial, and has given no landmark.
  bool HasFailed(ProbeId probe) const;
  void Forget(ProbeId probe);

 private:
  struct Hits {
    Landmark landmark;
    std::vector<uint32_t> orders;  // From the loop down.
    bool is_in_inner_loop = false;
    bool repeats = false;
    bool is_in_pass = false;
    int64_t last_cpu_ns = 0;
    int64_t last_blocked_ns = 0;
    int64_t early = 0;
    int64_t unconfirmed = 0;  // Hits with no turn since the last. They may be passes too.
  };

  struct ProbeCounts {
    int64_t passes = 0;  // That began while the probe was armed.
    int64_t hits = 0;
  };

  void AddHit(const Observation& hit, size_t index, const Landmark& landmark);
  // `hit` is the entry's landmark, if it is a hit.
  void ChooseBest(const HistoryEntry& entry, const std::optional<Landmark>& hit);
  bool IsGood(const Hits& hits) const;
  // Of a probe that has a good landmark, with all its stacks.
  double HitsInAPass(ProbeId probe) const;

  std::vector<Hits> hits_;
  std::map<ProbeId, ProbeCounts> counts_;
  std::vector<ProbeId> counted_;  // Whose passes include the present one.
  std::optional<Landmark> best_;
  int64_t samples_ = 0;
  bool has_sample_in_pass_ = false;
  bool has_counter_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LANDMARK_TALLY_H_
