#ifndef STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_
#define STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "proto/batch.h"
#include "render/step_names.h"
#include "tools/report/profile.h"

namespace stepscope {

// The lengths of any number of steps. They are exact while there are few different ones. Beyond
// that, lengths that differ only in their last bits share a bucket.
class StepLengths {
 public:
  struct Example {
    int64_t wall_ns = 0;
    uint64_t index = 0;
  };

  void Add(const Example& step);
  uint64_t count() const { return count_; }
  // By nearest rank. There must be a step.
  Example Percentile(uint64_t percent) const;

 private:
  struct Bucket {
    Example example;
    uint64_t count = 0;
  };

  void Merge(const Bucket& bucket);

  std::map<uint64_t, Bucket> buckets_;
  int significant_bits_ = 32;
  uint64_t count_ = 0;
};

// What a report says of one series' steps, in memory that does not grow with their number.
struct StepTally {
  struct NumberedStep {
    int64_t start_ns = 0;
    v1::StepNumber number;
  };
  struct PythonTimes {
    Cost all;
    Cost parts;  // Garbage collection, and waiting for the GIL.
  };

  // `step` refers to `functions`.
  void Add(const v1::Step& step, const FunctionTable& functions, bool is_window);

  uint64_t count = 0;
  uint64_t partial_count = 0;  // They began before the attach, or never ended.
  uint64_t sampled_count = 0;
  uint64_t incomplete_count = 0;
  uint64_t last_index = 0;
  int64_t least_job_index = INT64_MAX;
  int64_t most_job_index = INT64_MIN;
  StepNames names;
  std::optional<NumberedStep> first_numbered;
  std::optional<NumberedStep> last_numbered;
  std::set<int32_t> window_threads;

  // Of the steps that do not lie directly inside one of the same name.
  Cost outermost;
  int64_t outermost_count = 0;

  // A whole step is one whose times cover all of it.
  StepLengths whole;
  PythonTimes python_in_whole;
  PythonTimes python_in_all;
  std::vector<v1::Step> slowest_whole;  // Slowest first.
  std::vector<v1::Step> slowest_others;

  // The largest time of each few whole steps, by index. Windows are all as long as each other, so
  // for them it is CPU time.
  std::map<uint64_t, int64_t> times;
  int times_shift = 0;
  int64_t least_time_ns = INT64_MAX;
};

inline constexpr size_t kSlowestKept = 5;

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_
