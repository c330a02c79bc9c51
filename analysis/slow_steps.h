#ifndef STEPSCOPE_ANALYSIS_SLOW_STEPS_H_
#define STEPSCOPE_ANALYSIS_SLOW_STEPS_H_

#include <vector>

#include "analysis/step_references.h"
#include "analysis/step_totals.h"
#include "profile/code_paths.h"
#include "profile/explanation.h"
#include "proto/findings.pb.h"

namespace stepscope {

struct ExplainedFinding {
  v1::Finding finding;
  Explanation explanation;
};

// The slow steps that chance does not explain, as one finding for each cause.
std::vector<ExplainedFinding> FindSlowSteps(const StepTotals& totals, const StepReferences& steps,
                                            const CodePaths& paths);

// The number of steps from one slow step to the next, given how often each gap was seen. Zero if
// they keep no period.
uint64_t PeriodOf(const std::map<uint64_t, uint64_t>& gaps);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_SLOW_STEPS_H_
