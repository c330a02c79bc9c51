#include "render/step_names.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace stepscope {
namespace {

// No zone is further from UTC; a recording that says so is damaged.
constexpr int kLargestOffsetSeconds = 24 * 3600;

int OffsetOf(const v1::Run& run) {
  return std::clamp(run.utc_offset_seconds(), -kLargestOffsetSeconds, kLargestOffsetSeconds);
}

std::string FormatInZone(const char* format, int64_t unix_ns, const v1::Run& run) {
  return absl::FormatTime(format, absl::FromUnixNanos(unix_ns) + absl::Seconds(OffsetOf(run)),
                          absl::UTCTimeZone());
}

}  // namespace

std::string TimeZoneOf(const v1::Run& run) {
  const int minutes = std::abs(OffsetOf(run)) / 60;
  if (minutes == 0) return "UTC";
  return absl::StrFormat("UTC%s%02d:%02d", OffsetOf(run) < 0 ? "-" : "+", minutes / 60,
                         minutes % 60);
}

std::string ClockTime(int64_t unix_ns, const v1::Run& run) {
  const bool is_first_day =
      FormatInZone("%F", unix_ns, run) == FormatInZone("%F", run.start_unix_ns(), run);
  return FormatInZone(is_first_day ? "%H:%M:%E3S" : "%F %H:%M:%E3S", unix_ns, run);
}

std::string DateAndTime(int64_t unix_ns, const v1::Run& run) {
  return absl::StrCat(FormatInZone("%F %H:%M:%E3S ", unix_ns, run), TimeZoneOf(run));
}

void StepNames::Observe(int32_t tid, const v1::StepNumber& step) {
  if (!step.has_job_index()) return;
  has_job_numbers_ = true;
  if (tid == last_tid_ && step.has_outer_index() && last_.has_outer_index() &&
      step.outer_index() != last_.outer_index()) {
    (step.job_index() > last_.job_index() ? counts_on_ : restarts_) = true;
  }
  last_tid_ = tid;
  last_ = step;
}

std::string StepNames::Of(const v1::StepNumber& step) const {
  if (!step.has_job_index())
    return absl::StrCat(step.index(), has_job_numbers_ ? " (by stepscope's count)" : "");
  if (!NeedsOuterPass(step)) return absl::StrCat(step.job_index());
  return absl::StrCat(step.job_index(), " of outer pass ", step.outer_index());
}

}  // namespace stepscope
