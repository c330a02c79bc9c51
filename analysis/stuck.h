#ifndef STEPSCOPE_ANALYSIS_STUCK_H_
#define STEPSCOPE_ANALYSIS_STUCK_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/progress_watch.h"
#include "profile/code_paths.h"
#include "proto/findings.pb.h"

namespace stepscope {

// Whether no thread has made progress for `patience_ns`, or half the ranks have waited that long in
// one place.
bool IsStuck(const ProgressWatch& watch, const CodePaths& paths, int64_t now_ns,
             int64_t patience_ns);
std::optional<v1::Finding> FindStuck(const v1::Run& run, const ProgressWatch& watch,
                                     const CodePaths& paths, int64_t now_ns, int64_t patience_ns);

// The group of just this thread.
v1::ThreadGroup GroupOf(const ThreadPosition& position, const CodePaths& paths, int64_t now_ns);

// "Rank 2 is sleeping in ..., after 19 steps. Ranks 0, 1 and 3 are waiting ...".
std::string DescribeGroups(std::span<const v1::ThreadGroup> groups);
void AddMembers(const v1::ThreadGroup& from, v1::ThreadGroup* to);

// Whether the waits show a cause, or several of the job's own wait for a lock with no time limit.
bool LooksDeadlocked(const ProgressWatch& watch, const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STUCK_H_
