#ifndef STEPSCOPE_ANALYSIS_PACE_H_
#define STEPSCOPE_ANALYSIS_PACE_H_

#include <span>

#include "analysis/pace_history.h"
#include "analysis/slow_steps.h"
#include "profile/code_paths.h"
#include "proto/findings.pb.h"

namespace stepscope {

// Fills in all that the steps of one rank tell.
v1::Pace PaceOf(const PaceHistory& history, std::span<const ExplainedFinding> slow,
                const CodePaths& paths);

// The two innermost functions of the job's own code on a path, as one name.
std::string FunctionsKey(PathId path, const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_PACE_H_
