#ifndef STEPSCOPE_ANALYSIS_STEP_STREAM_H_
#define STEPSCOPE_ANALYSIS_STEP_STREAM_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/code_paths.h"
#include "analysis/mix.h"
#include "analysis/slicer.h"
#include "analysis/sum_error.h"
#include "proto/events.pb.h"

namespace stepscope {

// Steps that are slow in the same way.
struct SlowGroup {
  Mix slow;
  // What as many usual steps would have been at their places.
  Mix usual;
  std::vector<v1::StepNumber> steps;  // The first few.
  uint64_t first_position = 0;        // Among the stream's steps.
  // How often two of them on one thread lay so many steps apart.
  std::map<uint64_t, uint64_t> gaps;
  std::map<int32_t, uint64_t> last_ordinals;  // By thread.
  uint64_t segment = 0;                       // Of the latest.
  // The times between them: their count, their sum, the sum of their squares, and the latest start.
  double interval_count = 0;
  double interval_sum = 0;
  double interval_squares = 0;
  int64_t last_start_ns = 0;
  uint64_t sample_count = 0;
  uint64_t started_processes = 0;
};

// Neighbouring steps, without the slow ones among them.
struct Stretch {
  v1::StepNumber first;
  v1::StepNumber last;
  uint64_t step_count = 0;  // With the slow ones.
  Mix usual;
  SumError error;              // Of the usual ones.
  int64_t resident_bytes = 0;  // At its end.
  uint64_t page_faults = 0;

  void Append(const Stretch& later);
};

// All that is kept of a stream's steps. Its size is bounded.
struct StepTotals {
  static constexpr size_t kMaxIndexes = 200;

  uint64_t step_count = 0;
  Mix all;
  SumError error;  // Of all.
  Mix usual;
  uint64_t device_waits = 0;
  std::map<std::string, SlowGroup> groups;  // By signature and size.
  // The steps that are slow only for want of a CPU.
  std::vector<v1::StepNumber> queued_steps;
  uint64_t queued_count = 0;
  std::vector<Stretch> stretches;  // In order.
  uint64_t stretch_steps = 5;
};

// Sorts the whole steps of one series and rank into usual and slow ones. A step is slow if it is so
// against the steps on both sides of it, which keeps a change of level from looking like slow
// steps, and only if the error of its boundaries cannot explain that.
class StepStream {
 public:
  explicit StepStream(const CodePaths* paths) : paths_(paths) {}

  // `segment` rises wherever steps may be missing. No period is measured from one to another.
  void Add(const v1::Step& step, uint64_t segment, SlicedStep sliced, size_t started_processes);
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
    uint64_t ordinal = 0;  // Among its thread's.
    int32_t tid = 0;
    bool joins_previous = false;  // It begins where the record before it ends.
    double wall_ns = 0;
    double own_ns = 0;  // Without the time for want of a CPU.
    double error_ns = 0;
    uint64_t sample_count = 0;
    uint64_t started_processes = 0;
    uint64_t page_faults = 0;
    int64_t resident_bytes = 0;
    SlicedStep sliced;
  };

  double LevelAt(size_t at) const;
  // Sorts the records from `folded_` up to `end` into the totals.
  void Fold(size_t end, StepTotals& totals) const;

  void FoldSlow(const Record& record, const Mix& usual, StepTotals& totals) const;
  static void FoldIntoStretch(const Record& record, bool is_usual, bool is_inner,
                              StepTotals& totals);

  const CodePaths* paths_;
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
