#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "steps/discovery/loop_survey.h"

namespace stepscope {

// Faster loops are left to windows.
inline constexpr int64_t kShortestPassNs = 5 * kMillisecond;

// The arrivals at a site that a debug register has counted, on one thread.
struct Measurement {
  int64_t from_ns = 0;
  int64_t until_ns = 0;
  std::vector<int64_t> arrivals;  // Hits in quick succession are one.
  size_t hits = 0;
};

// A site, and how often it comes round.
struct Candidate {
  bool is_fast() const { return period_ns != 0 && period_ns < kShortestPassNs; }

  const SiteStats* stats = nullptr;
  bool is_adopted = false;
  bool is_measured = false;
  bool is_sure = false;  // It has been measured, or its samples leave little doubt.
  size_t passes = 0;     // That the period rests on.
  int64_t period_ns = 0;
  int64_t median_ns = 0;
  double share = 0;  // Of the thread's time since it was first seen.
};

// Decides which of a thread's sites makes its steps: the outermost loop that comes round, unless
// loops within it take most of its time in many passes, as batches do in an epoch. Pure.
class LoopChoice {
 public:
  struct Evidence {
    int64_t now_ns = 0;
    // Null if there is none.
    std::function<const Measurement*(const Site::Id&)> measurement;
    std::function<bool(const Site::Id&)> is_adopted;
    std::function<bool(const Site&)> can_be_named;
    bool can_measure = false;
    // How long a loop must have run.
    int64_t patience_ns = 0;
  };

  // `sites` must outlive it.
  LoopChoice(std::span<const SiteStats> sites, Evidence evidence);

  // Null if there is none yet.
  const Candidate* Best() const;
  // Those whose measurement would help, the likeliest first.
  std::vector<const Candidate*> WorthMeasuring() const;
  // Those that may yet be chosen.
  std::vector<const Candidate*> Undecided() const;

  const std::vector<Candidate>& candidates() const { return candidates_; }

 private:
  Candidate Assess(const SiteStats& stats, std::span<const SiteStats> sites) const;
  bool IsOpen(const Candidate& candidate) const;
  bool IsViable(const Candidate& candidate) const;
  bool Divides(const Candidate& inner, const Candidate& outer) const;
  bool IsDivided(const Candidate& outer) const;
  bool AwaitsInnerMeasurement(const Candidate& outer) const;
  bool MayBeChosen(const Candidate& candidate) const;
  int64_t AgeOf(const Candidate& candidate) const {
    return evidence_.now_ns - candidate.stats->first_ns;
  }

  const Evidence evidence_;
  std::vector<Candidate> candidates_;  // Outer ones first.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_
