#ifndef STEPSCOPE_RENDER_STEP_NAMES_H_
#define STEPSCOPE_RENDER_STEP_NAMES_H_

#include <cstdint>
#include <string>

#include "proto/events.pb.h"

namespace stepscope {

// The run's time zone: "UTC" or "UTC+05:30".
std::string TimeZoneOf(const v1::Run& run);
// "14:03:07.412" in that zone. The date comes first if it is not the day on which the run began.
std::string ClockTime(int64_t unix_ns, const v1::Run& run);
// "2026-12-29 14:03:07.412 UTC".
std::string DateAndTime(int64_t unix_ns, const v1::Run& run);

// Names the steps of one series as the job's own log would.
class StepNames {
 public:
  // Takes the series' steps in order, to learn how the job numbers them.
  void Observe(int32_t tid, const v1::StepNumber& step);

  // What follows the word "step": "24", or "24 of outer pass 3".
  std::string Of(const v1::StepNumber& step) const;
  // Whether the number alone may not tell the step from one in another pass of the outer loop.
  bool NeedsOuterPass(const v1::StepNumber& step) const {
    return step.has_job_index() && step.has_outer_index() && (restarts_ || !counts_on_);
  }

 private:
  int32_t last_tid_ = 0;
  v1::StepNumber last_;
  bool has_job_numbers_ = false;
  // What the job's numbers have been seen to do as a new outer pass began.
  bool restarts_ = false;
  bool counts_on_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_RENDER_STEP_NAMES_H_
