#ifndef STEPSCOPE_ANALYSIS_OUTCOMES_H_
#define STEPSCOPE_ANALYSIS_OUTCOMES_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/step_references.h"
#include "proto/events.pb.h"

namespace stepscope {

// The steps of one series that failed and, if they are processes, those that took longest.
class Outcomes {
 public:
  // `segment` is as for StepStream.
  void Add(const v1::Step& step, uint64_t segment, bool is_process);
  std::vector<v1::Finding> Find(const StepReferences& steps) const;
  uint64_t failed_count() const { return failed_count_; }
  double failed_share() const {
    return failed_count_ == 0
               ? 0
               : static_cast<double>(failed_count_) / static_cast<double>(step_count_);
  }

 private:
  struct Process {
    v1::StepNumber number;
    std::string command;
    int64_t wall_ns = 0;
    int64_t own_ns = 0;  // Without its waits for children and pipes.
  };

  v1::Finding Failures(const StepReferences& steps) const;
  v1::Finding Longest() const;

  uint64_t step_count_ = 0;
  uint64_t failed_count_ = 0;
  int64_t failed_ns_ = 0;
  std::vector<v1::StepNumber> failed_steps_;
  std::map<uint64_t, uint64_t> failure_gaps_;
  uint64_t last_failed_index_ = 0;
  uint64_t last_failed_segment_ = 0;
  std::string first_failure_;
  std::string first_failed_command_;
  std::vector<Process> longest_;  // Longest first.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_OUTCOMES_H_
