#ifndef STEPSCOPE_PROFILE_REASONS_H_
#define STEPSCOPE_PROFILE_REASONS_H_

#include "proto/findings.pb.h"

namespace stepscope {

// The thread was ready to run.
inline bool IsQueueing(v1::Reason reason) {
  return reason == v1::REASON_RUN_QUEUE || reason == v1::REASON_THROTTLED;
}

// Page faults come with the computing that touches memory, and few samples divide the two at
// random. So they are taken together in looking for a culprit.
inline v1::Reason WithFaultsAsCpu(v1::Reason reason) {
  return reason == v1::REASON_PAGE_FAULT ? v1::REASON_CPU : reason;
}

inline bool IsWork(v1::Reason reason) {
  return WithFaultsAsCpu(reason) == v1::REASON_CPU || reason == v1::REASON_GARBAGE_COLLECTION;
}

// The host or the cgroup is short of free memory.
inline bool IsMemoryPressure(v1::Reason reason) {
  return reason == v1::REASON_RECLAIM || reason == v1::REASON_COMPACTION ||
         reason == v1::REASON_SWAP;
}

// A task, greenlet or fiber does not have its thread.
inline bool IsSuspended(v1::Reason reason) {
  return reason == v1::REASON_AWAIT || reason == v1::REASON_BEHIND_TASK;
}

// Another thread, here or elsewhere, is what ends it.
inline bool IsWaitForOthers(v1::Reason reason) {
  return reason != v1::REASON_SLEEP && reason != v1::REASON_DISK && !IsWork(reason) &&
         !IsQueueing(reason) && !IsMemoryPressure(reason);
}

// A thread that has nothing to do waits in one of these ways.
inline bool MayBeIdle(v1::Reason reason) {
  return IsWaitForOthers(reason) && reason != v1::REASON_GIL && reason != v1::REASON_DEVICE &&
         reason != v1::REASON_SPIN && reason != v1::REASON_BEHIND_TASK;
}

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_REASONS_H_
