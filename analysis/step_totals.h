#ifndef STEPSCOPE_ANALYSIS_STEP_TOTALS_H_
#define STEPSCOPE_ANALYSIS_STEP_TOTALS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "analysis/mean_noise.h"
#include "analysis/sum_error.h"
#include "profile/cpu_speed.h"
#include "profile/time_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

struct SlowStep {
  v1::StepNumber number;
  uint64_t position = 0;  // Among the stream's steps.
  double extra_ns = 0;
};

// Steps that are slow in the same way, and by a like amount.
struct SlowGroup {
  std::string signature;
  std::string sole_cause;  // See SoleCauseOf.
  TimeBreakdown slow;
  // What as many usual steps would have been at their places.
  TimeBreakdown usual;
  std::vector<SlowStep> steps;  // The first few.
  std::deque<double> latest_extras_ns;
  // How often two of them on one thread lay so many steps apart.
  std::map<uint64_t, uint64_t> gaps;
  std::map<int32_t, uint64_t> last_ordinals;  // By worker.
  uint64_t segment = 0;                       // Of the latest.
  // The times between them: their count, their sum, the sum of their squares, and the latest start.
  double interval_count = 0;
  double interval_sum = 0;
  double interval_squares = 0;
  int64_t last_start_ns = 0;
  uint64_t sample_count = 0;
  uint64_t started_processes = 0;
  // Of those after the warm-up: their count, and the sum of their extra times and of those squared.
  double steady_count = 0;
  double steady_sum = 0;
  double steady_squares = 0;

  double extra_ns() const { return slow.mean_ns() - usual.mean_ns(); }
  double total_ns() const { return slow.step_count() * extra_ns(); }
};

// Neighbouring steps, without the slow ones among them.
struct StepBlock {
  v1::StepNumber first;
  v1::StepNumber last;
  uint64_t step_count = 0;  // With the slow ones.
  TimeBreakdown usual;
  SumError error;              // Of the usual ones.
  int64_t resident_bytes = 0;  // At its end.
  uint64_t page_faults = 0;
  CpuSpeed speed;  // During the usual ones.

  void Append(const StepBlock& later);
};

// A step, and what a usual one would have been in its place.
struct ComparedStep {
  uint64_t index = 0;
  double wall_ns = 0;
  double error_ns = 0;
  TimeBreakdown time;
  TimeBreakdown usual;
};

// The steps after the warm-up.
struct SteadySteps {
  TimeBreakdown time;
  SumError error;
  MeanNoise usual_noise;
  double job_cpu_ns = 0;  // Of all threads, during them.
  CpuSpeed speed;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// All that is kept of a stream's steps. Its size is bounded.
struct StepTotals {
  static constexpr size_t kMaxIndexes = 200;
  static constexpr size_t kSlowestKept = 5;

  uint64_t step_count = 0;
  TimeBreakdown all;
  TimeBreakdown usual;
  // Of the differences between usual steps that are neighbours.
  double jitter_squares = 0;
  double jitter_count = 0;
  uint64_t warm_up_count = 0;
  SteadySteps steady;
  uint64_t device_waits = 0;
  std::map<std::string, SlowGroup> groups;  // By signature and size.
  // The steps that are slow only for want of a CPU.
  std::vector<v1::StepNumber> queued_steps;
  uint64_t queued_count = 0;
  std::vector<StepBlock> blocks;  // In order.
  uint64_t block_steps = 5;

  std::vector<ComparedStep> slowest;  // The slowest first.
  // Where a reader has chosen steps: the first few, all together, and the usual ones among the
  // rest.
  std::vector<ComparedStep> first_chosen;
  TimeBreakdown chosen;
  TimeBreakdown usual_unchosen;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STEP_TOTALS_H_
