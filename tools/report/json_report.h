#ifndef STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_
#define STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>

#include "tools/report/run_data.h"

namespace stepscope {

// The conditions that are set must all hold.
struct StepChoice {
  bool is_any() const { return !index && !job_index; }
  bool Has(const v1::Step& step) const {
    return (!index || step.index() == *index) &&
           (!job_index || (step.has_job_index() && step.job_index() == *job_index));
  }
  // In start order, as the orchestrator has them.
  absl::Status Visit(const RunData& run, const std::function<void(const v1::Step&)>& visit) const;

  std::optional<uint64_t> index;
  std::optional<int64_t> job_index;
};

// A stepscope.v1.Report, with a step on each line.
absl::Status WriteJsonReport(const RunData& run, const StepChoice& choice, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_
