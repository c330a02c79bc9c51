#ifndef STEPSCOPE_ANALYSIS_BETWEEN_STEPS_H_
#define STEPSCOPE_ANALYSIS_BETWEEN_STEPS_H_

#include <cstdint>
#include <map>
#include <optional>

#include "profile/code_paths.h"
#include "profile/thread_history.h"
#include "profile/time_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

// What the threads of one series do between its steps.
class BetweenSteps {
 public:
  // For a time in which steps may have gone unseen. It counts as neither.
  void AddUnknown(int64_t start_ns, int64_t end_ns);
  void AddStep(const v1::Step& step, const ThreadHistory& history, const CodePaths& paths);
  // Reads a thread's time up to then, before the history forgets it.
  void CatchUp(absl::FunctionRef<int64_t(int32_t tid)> until_ns, const ThreadHistory& history,
               const CodePaths& paths);

  v1::Coverage CoverageOf(int64_t run_start_ns, int64_t run_end_ns) const;
  // Nothing if there is little such time, or if the threads were only idle.
  std::optional<v1::Finding> Find(const CodePaths& paths) const;

 private:
  // The time since a thread's latest step. It is between steps only once another has come.
  struct Pause {
    int64_t start_ns = 0;
    int64_t read_ns = 0;
    double known_ns = 0;
    TimeBreakdown time{1};
  };

  void Read(int32_t tid, int64_t until_ns, const ThreadHistory& history, const CodePaths& paths,
            Pause& pause) const;

  std::map<int64_t, int64_t> unknown_;  // Starts by ends.
  std::map<int32_t, Pause> pauses_;     // By thread.
  TimeBreakdown time_{1};
  double between_ns_ = 0;
  double steps_ns_ = 0;
  uint64_t step_count_ = 0;
  // Of the pauses that are longer than the mean step.
  uint64_t long_count_ = 0;
  double long_ns_ = 0;
  int64_t first_start_ns_ = INT64_MAX;
  int64_t last_end_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_BETWEEN_STEPS_H_
