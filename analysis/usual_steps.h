#ifndef STEPSCOPE_ANALYSIS_USUAL_STEPS_H_
#define STEPSCOPE_ANALYSIS_USUAL_STEPS_H_

// Findings about where the time of a usual step goes.
#include <optional>
#include <vector>

#include "analysis/gpu_use.h"
#include "analysis/slow_steps.h"
#include "analysis/step_totals.h"
#include "analysis/worker_load.h"

namespace stepscope {

// The waits, the garbage collection and the page faults that take much of a usual step. A window is
// any stretch of a thread's time, so there a wait for work is no loss.
std::vector<ExplainedFinding> FindBottlenecks(const StepTotals& totals, const WorkerLoad& workers,
                                              const GpuUse& gpus, const CodePaths& paths,
                                              bool are_windows);

// What takes most of a usual step, for a run in which nothing stands out.
std::optional<v1::Finding> FindTypical(const StepTotals& totals, const CodePaths& paths,
                                       bool are_windows);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_USUAL_STEPS_H_
