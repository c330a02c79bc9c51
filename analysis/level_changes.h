#ifndef STEPSCOPE_ANALYSIS_LEVEL_CHANGES_H_
#define STEPSCOPE_ANALYSIS_LEVEL_CHANGES_H_

#include <optional>

#include "analysis/step_references.h"
#include "analysis/step_stream.h"
#include "profile/code_paths.h"
#include "proto/findings.pb.h"

namespace stepscope {

// A trend, a shift or a slow stretch in the time of the usual steps.
std::optional<v1::Finding> FindLevelChange(const StepTotals& totals, const StepReferences& steps,
                                           const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_LEVEL_CHANGES_H_
