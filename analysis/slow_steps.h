#ifndef STEPSCOPE_ANALYSIS_SLOW_STEPS_H_
#define STEPSCOPE_ANALYSIS_SLOW_STEPS_H_

#include <vector>

#include "analysis/blame.h"
#include "analysis/code_paths.h"
#include "analysis/step_references.h"
#include "analysis/step_stream.h"
#include "proto/findings.pb.h"

namespace stepscope {

struct SlowSteps {
  v1::Finding finding;
  Blame blame;
};

// The groups of slow steps that chance does not explain.
std::vector<SlowSteps> FindSlowSteps(const StepTotals& totals, const StepReferences& steps,
                                     const CodePaths& paths);

// The waits, and the garbage collection, that take much of a usual step. In windows sleeps count
// too, since they average away the stalls of a fast loop.
std::vector<SlowSteps> FindBottlenecks(const StepTotals& totals, const CodePaths& paths,
                                       bool are_windows);

// The number of steps from one slow step to the next, given how often each gap was seen. Zero if
// they keep no period.
uint64_t PeriodOf(const std::map<uint64_t, uint64_t>& gaps);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_SLOW_STEPS_H_
