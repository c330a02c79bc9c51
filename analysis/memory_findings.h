#ifndef STEPSCOPE_ANALYSIS_MEMORY_FINDINGS_H_
#define STEPSCOPE_ANALYSIS_MEMORY_FINDINGS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/memory_history.h"
#include "profile/code_paths.h"
#include "proto/findings.pb.h"

namespace stepscope {

// The time in which a job has been under way.
struct SteadyStretch {
  int64_t from_ns = 0;
  int64_t to_ns = 0;
  double step_count = 0;  // Zero if its steps are only windows of time.
};

std::optional<v1::Finding> FindMemoryGrowth(const MemoryHistory& memory, const v1::Run& run,
                                            const SteadyStretch& stretch, const CodePaths& paths);
std::optional<v1::Finding> FindCopyOnWrite(const MemoryHistory& memory, const CodePaths& paths);
std::optional<v1::Finding> FindOutOfMemory(const MemoryHistory& memory);

// Adds to a finding about the time of page faults what becomes of those pages, and suits its advice
// to that.
void ExplainPageFaults(const MemoryHistory& memory, const SteadyStretch& stretch,
                       v1::Finding* finding);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_MEMORY_FINDINGS_H_
