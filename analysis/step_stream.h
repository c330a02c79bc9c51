#ifndef STEPSCOPE_ANALYSIS_STEP_STREAM_H_
#define STEPSCOPE_ANALYSIS_STEP_STREAM_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/step_totals.h"
#include "profile/code_paths.h"
#include "profile/step_breakdown.h"
#include "profile/time_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

// Tells the steps that a reader asks about.
using StepChooser = std::function<bool(const v1::Step&)>;

// Sorts the whole steps of one series and rank into usual and slow ones. A step is slow if it is so
// against the steps on both sides of it, which keeps a change of level from looking like slow
// steps, and only if the error of its boundaries cannot explain that.
class StepStream {
 public:
  explicit StepStream(const CodePaths* paths, bool are_requests = false)
      : paths_(paths), are_requests_(are_requests) {}

  // `segment` rises wherever steps may be missing. No period is measured from one to another.
  void Add(const v1::Step& step, uint64_t segment, StepBreakdown breakdown,
           size_t started_processes, bool is_chosen);
  StepTotals Totals() const;

  uint64_t step_count() const { return step_count_; }
  // Of the latest steps.
  int64_t median_ns() const;
  // Without the first, which warms up.
  int64_t longest_ns() const { return longest_ns_; }

 private:
  struct Record {
    v1::StepNumber number;
    uint64_t segment = 0;
    uint64_t ordinal = 0;  // Among its worker's.
    int32_t worker = 0;    // Its thread, or its process if that has many steps open at once.
    int32_t tid = 0;
    bool joins_previous = false;  // It begins where the record before it ends.
    bool is_chosen = false;
    double wall_ns = 0;
    double job_cpu_ns = 0;
    double own_ns = 0;  // Without the time for want of a CPU.
    double error_ns = 0;
    uint64_t sample_count = 0;
    uint64_t started_processes = 0;
    uint64_t page_faults = 0;
    int64_t resident_bytes = 0;
    StepBreakdown breakdown;
  };

  // By record, for those before `last` that are not folded yet.
  std::vector<double> LevelsUpTo(size_t last) const;
  // Sorts the records from `folded_` up to `end` into the totals.
  void Fold(size_t end, StepTotals& totals) const;

  // How many of the first `end` records the job takes to reach its pace.
  size_t WarmUpCount(size_t end, double spread_ns) const;
  void FoldSlow(const Record& record, const TimeBreakdown& usual, bool is_steady,
                StepTotals& totals) const;
  static void FoldForReaders(const Record& record, bool is_usual,
                             absl::FunctionRef<TimeBreakdown()> usual, StepTotals& totals);
  static void FoldSteady(const Record& record, bool is_usual, bool is_inner, SteadySteps& steady);
  static void FoldIntoBlock(const Record& record, bool is_usual, bool is_inner, StepTotals& totals);

  const CodePaths* paths_;
  bool are_requests_;
  std::deque<Record> records_;
  size_t folded_ = 0;  // These are only kept as neighbours.
  StepTotals totals_;
  std::map<int32_t, uint64_t> ordinals_;
  uint64_t step_count_ = 0;
  int64_t longest_ns_ = 0;
  int64_t last_end_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STEP_STREAM_H_
