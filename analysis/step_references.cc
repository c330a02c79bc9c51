#include "analysis/step_references.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace stepscope {

std::string StepReferences::Range(const v1::StepNumber& first, const v1::StepNumber& last) const {
  return absl::StrCat(Of(first), names_.NeedsOuterPass(first) ? " to step " : " to ", Of(last));
}

std::string StepReferences::Began(const v1::StepNumber& step) const {
  return absl::StrCat(" Step ", Of(step), " began at ", ClockTime(step.start_unix_ns(), run_), " ",
                      TimeZoneOf(run_), ".");
}

void ListSteps(std::span<const v1::StepNumber> steps, v1::Finding* finding) {
  std::vector<v1::StepNumber> rising(steps.begin(), steps.end());
  std::ranges::sort(rising, {}, &v1::StepNumber::index);
  for (v1::StepNumber& step : rising) {
    finding->add_step_indexes(step.index());
    *finding->add_step_numbers() = std::move(step);
  }
}

}  // namespace stepscope
