#ifndef STEPSCOPE_ORCHESTRATOR_STORE_STEP_KEYS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_STEP_KEYS_H_

// How the table `steps` names a step.
//
// A run's steps are numbered as they are stored: that is a step's position. They are sorted into
// lanes, one for each name and status. Every index begins with the lane, so any filter by run,
// rank, name or status is a set of lanes, each of which can be read in order and has a known count.
#include <algorithm>
#include <cstdint>

#include "proto/events.pb.h"

namespace stepscope {

inline constexpr int kLanesPerName = 4;
static_assert(v1::Status_MAX < kLanesPerName);

// `ordinal` is the lane's place in RunState.lane_counts.
inline int64_t LaneOf(int64_t run, int ordinal) { return run << 16 | ordinal; }

// A slot orders steps that tie: the outer first, and then by position.
inline constexpr int kPositionBits = 48;
inline constexpr int64_t kPositionMask = (int64_t{1} << kPositionBits) - 1;

inline int64_t SlotOf(const v1::Step& step, int64_t position) {
  return int64_t{std::min(step.depth(), 0x3fffU)} << kPositionBits | position;
}

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_STEP_KEYS_H_
