#ifndef STEPSCOPE_COLLECTOR_COUNTS_H_
#define STEPSCOPE_COLLECTOR_COUNTS_H_

#include <array>
#include <cstdint>

#include "model/step.h"

namespace stepscope {

// Running totals of the work that a run has caused.
struct CollectorCounts {
  uint64_t stacks = 0;
  uint64_t wait_stacks = 0;  // Those of `stacks` that a lower rate for waits alone would thin.
  uint64_t marks = 0;        // Of named steps.
  uint64_t hits = 0;         // Of probes and watchpoints, with those that were lost.
  std::array<uint64_t, kMaxSeries> hits_of_series{};
  int64_t target_cpu_ns = 0;  // From samples.
  int64_t probe_cost_ns = 0;  // The target's time lost to debug registers, beyond their hits.
  int64_t gpu_polling_cpu_ns = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_COUNTS_H_
