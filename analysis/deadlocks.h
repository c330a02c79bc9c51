#ifndef STEPSCOPE_ANALYSIS_DEADLOCKS_H_
#define STEPSCOPE_ANALYSIS_DEADLOCKS_H_

#include <optional>
#include <string>

#include "analysis/progress_watch.h"
#include "profile/code_paths.h"

namespace stepscope {

// Why the threads of a job that stands still cannot go on, if their waits show it.
std::optional<std::string> ExplainDeadlock(const ProgressWatch& watch, const CodePaths& paths);

// " in load (train.py:29)", or nothing.
std::string InOwnCode(const ThreadPosition& position, const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_DEADLOCKS_H_
