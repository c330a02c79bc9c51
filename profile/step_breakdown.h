#ifndef STEPSCOPE_PROFILE_STEP_BREAKDOWN_H_
#define STEPSCOPE_PROFILE_STEP_BREAKDOWN_H_

#include <cstdint>
#include <map>

#include "base/clock.h"
#include "profile/cpu_speed.h"
#include "profile/thread_history.h"
#include "profile/time_breakdown.h"
#include "proto/events.pb.h"

namespace stepscope {

// A task that keeps its thread for this long delays the others noticeably. It is two samples at the
// default rate, so it is also the shortest run that samples can show.
inline constexpr int64_t kLongRunNs = 20 * kMillisecond;

struct StepBreakdown {
  TimeBreakdown time{1};
  // As far as samples tell them apart.
  uint32_t device_waits = 0;
  // By thread: how long the step waited while that one was getting something done.
  std::map<int32_t, double> awaited_ns;
  CpuSpeed speed;
};

// Divides each of a step's reasons among the paths that were sampled for it, and follows every wait
// through the threads that ended it. A step that has no reasons is taken as it was sampled.
StepBreakdown BreakDownStep(const v1::Step& step, const ThreadHistory& history,
                            const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_STEP_BREAKDOWN_H_
