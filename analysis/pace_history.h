#ifndef STEPSCOPE_ANALYSIS_PACE_HISTORY_H_
#define STEPSCOPE_ANALYSIS_PACE_HISTORY_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "profile/time_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

// What stretches are told apart by.
struct StepLevel {
  double wall_ns = 0;
  double wait_ns = 0;  // The part that is spent waiting for others.
};

// Steps in a row that are about alike.
struct StepStretch {
  v1::StepNumber first;
  v1::StepNumber last;
  int64_t end_ns = 0;
  uint64_t step_count = 0;
  TimeBreakdown time;  // Without single steps that are far slower than those around them.
  StepLevel level;
};

// Cuts the steps of one rank's process into a few stretches, at the steps where its pace changes.
// Each step is held back until the next eight have come, and their median is compared with the
// level so far:
//
//   wall (ms)    20 21 90 20 19 20 | 41 40 39 41 40 42 40 41 39
//
// The 90 moves no median, so it is only left out of the means. The median passes 40 four steps
// before the bar, but the cut waits until the first step that is held back is the best place for
// it.
class PaceHistory {
 public:
  // A change that lasts fewer steps moves no median.
  static constexpr size_t kShortestStretch = 5;

  // `replaces_another`: its launcher has started it in place of a process that has ended.
  PaceHistory(int32_t pid, int64_t start_ns, bool replaces_another)
      : pid_(pid), start_ns_(start_ns), replaces_another_(replaces_another), end_ns_(start_ns) {}

  // Takes all of the rank's steps, in order. `time` is null for one that was not seen whole.
  void Add(const v1::Step& step, const TimeBreakdown* time);
  // The last few steps are left out if they begin a change.
  std::vector<StepStretch> Stretches() const;

  int32_t pid() const { return pid_; }
  void set_pid(int32_t pid) { pid_ = pid; }
  bool replaces_another() const { return replaces_another_; }
  // Of its first step or its process, and of its latest step.
  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return end_ns_; }
  uint64_t whole_count() const { return whole_count_; }
  // These three are as in Pace.
  double scatter_ns() const { return scatter_count_ > 0 ? scatter_sum_ns_ / scatter_count_ : 0; }
  bool is_numbered() const;
  uint64_t outer_pass_length() const;

 private:
  struct HeldStep {
    v1::StepNumber number;
    StepLevel level;
    TimeBreakdown time;
  };

  void FollowNumbers(const v1::StepNumber& number);
  StepLevel LevelAhead() const;
  bool ChangesAtOnce(const StepLevel& ahead) const;
  void BeginStretch(const StepLevel& level);
  void TakeOldest(const StepLevel& ahead);
  void PlaceOldest();

  int32_t pid_;
  int64_t start_ns_;
  bool replaces_another_;
  int64_t end_ns_;
  uint64_t step_count_ = 0;
  uint64_t whole_count_ = 0;
  std::deque<HeldStep> held_;
  std::vector<StepStretch> stretches_;
  StepLevel latest_level_;  // Of the step that was taken last.
  double scatter_sum_ns_ = 0;
  double scatter_count_ = 0;
  v1::StepNumber latest_numbered_;
  uint64_t numbered_count_ = 0;
  int64_t greatest_number_ = 0;
  bool numbers_restart_ = false;
  bool numbers_fall_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_PACE_HISTORY_H_
