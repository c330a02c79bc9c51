#ifndef STEPSCOPE_ANALYSIS_STAGES_WORKER_GROUPS_H_
#define STEPSCOPE_ANALYSIS_STAGES_WORKER_GROUPS_H_

#include <vector>

#include "analysis/stages/group.h"

namespace stepscope {

// Workers that are busy for this share of their time have none to spare.
constexpr double kSaturated = 0.85;

// Threads that loop in one function, and their pieces in it.
using Workers = std::map<int32_t, StageSampleList>;

// One stage, or several if the function is a general worker: its threads call different functions
// from it, or some are never idle while others mostly are.
std::vector<StageGroup> GroupWorkers(FunctionId anchor, const Workers& workers,
                                     const CodePaths& paths);

// The function's name, or for a script's top level, the script's.
std::string StageName(FunctionId function, const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_WORKER_GROUPS_H_
