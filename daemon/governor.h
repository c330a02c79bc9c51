#ifndef STEPSCOPE_DAEMON_GOVERNOR_H_
#define STEPSCOPE_DAEMON_GOVERNOR_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "collector/counts.h"

namespace stepscope {

// In cores for each busy core of the target. A target that is idle counts as one.
struct CpuBudget {
  double share = 0;
  double cap = 0;
  // What a command line has asked for is held to the cap alone.
  bool rate_is_explicit = false;
  bool steps_are_explicit = false;
};

// A run's totals at one time.
struct Usage {
  int64_t time_ns = 0;
  int64_t profiler_cpu_ns = 0;
  CollectorCounts counts;
  // The part of profiler_cpu_ns that was in OneOffWork.
  int64_t one_off_cpu_ns = 0;
};

// The CPU that the kernel has taken in the target's own threads, which cannot be measured there.
int64_t EstimateTargetOverhead(const CollectorCounts& counts);

// Decides when a run must cost less, and when it may have its rate back. It judges the cost that a
// lower rate or fewer probes would save: neither one-off work nor what armed debug registers cost.
//
// Every thread that waits has stacks at the full rate, but the budget grows only with busy cores.
// Take a trainer with 100 CPU samples a second, and 16 helpers that each wait 20 times a second.
// One rate for both would have to fall below 20 Hz before it saved a single wait. So where most
// stacks are of waits, their rate is lowered first, and raised last.
//
// Pure.
class Governor {
 public:
  static constexpr uint32_t kLowestHz = 5;

  struct Change {
    // At most one of these two is set. If neither is, it is a series that changes.
    uint32_t hz = 0;
    uint32_t wait_hz = 0;
    uint32_t sampled_series = 0;
    double share = 0;
    double allowed_share = 0;
  };

  // A resumed run may begin at a `hz` below its `full_hz`.
  Governor(const CpuBudget& budget, uint32_t full_hz, uint32_t hz, const Usage& start)
      : budget_(budget), full_hz_(full_hz), hz_(hz), wait_hz_(full_hz), last_(start) {}

  // Call about once a second.
  std::optional<Change> Judge(const Usage& now);
  // The rate at which waits are to be sampled.
  uint32_t wait_hz() const { return std::min(wait_hz_, hz_); }

 private:
  struct Cost {
    double sampling = 0;
    double share_of_waits = 0;  // Among the stacks.
    double steps = 0;
    double one_off = 0;
    std::optional<uint32_t> busiest_series;
  };

  Cost CostSince(const Usage& before, const Usage& now) const;
  double BudgetedSteps(const Cost& cost) const;
  std::optional<Change> Cut(const Cost& cost, double share, double allowed, bool over_cap);
  std::optional<Change> Raise(const Cost& cost, double share, double allowed);
  // The highest rate at which what costs `cost` at `hz` would take no more than `room`.
  uint32_t RateFor(uint32_t hz, double room, double cost) const;
  // Likewise for waits, beside the rest of `sampling`.
  uint32_t WaitRateFor(double room, double sampling, double share_of_waits) const;

  const CpuBudget budget_;
  const uint32_t full_hz_;
  uint32_t hz_;
  uint32_t wait_hz_;
  Usage last_;
  uint32_t sampled_series_ = 0;  // One bit each.
  int rounds_over_ = 0;
  double least_sampling_ = 0;  // Of those rounds.
  int rounds_under_ = 0;
  uint32_t least_affordable_hz_ = 0;  // Of those rounds.
  int patience_ = 5;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_GOVERNOR_H_
