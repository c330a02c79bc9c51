#ifndef STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_
#define STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analysis/step_totals.h"
#include "proto/batch.h"
#include "render/step_names.h"
#include "tools/report/profile.h"

namespace stepscope {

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
  v1::TrackKind track_kind = v1::TRACK_KIND_THREAD;  // Unless some step has another.

  // Of the steps that do not lie directly inside one of the same name.
  Cost outermost;
  int64_t outermost_count = 0;

  // A whole step is one whose times cover all of it.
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

inline constexpr size_t kSlowestKept = StepTotals::kSlowestKept;

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_STEP_TALLY_H_
