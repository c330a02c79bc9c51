#ifndef STEPSCOPE_ANALYSIS_BLOCKED_LOOP_H_
#define STEPSCOPE_ANALYSIS_BLOCKED_LOOP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "profile/code_paths.h"
#include "profile/step_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

// The requests of one handler that keep their event loop from all others. Their victims seldom show
// it, since a request that arrives meanwhile has not begun.
class BlockedLoop {
 public:
  void Add(const v1::Step& step, const StepBreakdown& breakdown);
  std::optional<v1::Finding> Find(const CodePaths& paths) const;

 private:
  uint64_t step_count_ = 0;
  // Of those that have blocked it.
  TimeBreakdown running_;
  double runs_ns_ = 0;
  std::vector<v1::StepNumber> first_steps_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_BLOCKED_LOOP_H_
