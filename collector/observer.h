#ifndef STEPSCOPE_COLLECTOR_OBSERVER_H_
#define STEPSCOPE_COLLECTOR_OBSERVER_H_

#include <cstdint>
#include <span>

#include "collector/bpf/records.h"
#include "collector/process/tree_observer.h"
#include "collector/runtime/runtime.h"
#include "collector/unwind/unwinder.h"
#include "model/event.h"

namespace stepscope {

// A thread had this stack from `from` to `to`.
struct StackObservation {
  Moment from;
  Moment to;
  const NativeStack* stack = nullptr;
  const StackCopy* copy = nullptr;
  const Sample* sample = nullptr;         // It has no stack yet.
  const ManagedStack* managed = nullptr;  // Null if the process has no runtime.
  // On some kernels a wait's stack comes as the wait begins. OnWaitEnd may then follow.
  bool begins_wait = false;
  bool sleeps = false;  // For such a wait: it is no preemption.
  const stack_record* record = nullptr;
};

// Is shown what happens in the recorded processes, in time order.
class Observer : public TreeObserver {
 public:
  // These two return the series that the hit is for, one bit each. The second takes the bytes of a
  // python_record.
  virtual uint32_t OnProbe(const TargetProcess& /*process*/, const probe_record& /*record*/) {
    return 0;
  }
  virtual uint32_t OnWatch(const TargetProcess& /*process*/, std::span<const uint8_t> /*record*/) {
    return 0;
  }
  // Takes the bytes that follow a mark_record.
  virtual void OnMark(const TargetProcess& /*process*/, const record_header& /*header*/,
                      std::span<const uint8_t> /*mark*/) {}
  // Called before the sample that has this stack is added to the output.
  virtual void OnStack(const TargetProcess& /*process*/, int32_t /*tid*/,
                       const StackObservation& /*seen*/) {}
  // The thread has stayed in the wait whose stack was shown last, until its end.
  virtual void OnWaitEnd(int32_t /*tid*/, const Sample& /*wait*/) {}
  virtual void OnLoss(const Gap& /*gap*/) {}
  // Called whenever the rings have been drained. Returns by when it wants to be called again.
  virtual int64_t OnIdle(int64_t /*now_ns*/) { return INT64_MAX; }

  // Whether it has had the instruction at this address of a process replaced by a trap.
  virtual bool HasTrapAt(const TargetProcess& /*process*/, uint64_t /*address*/) const {
    return false;
  }
  // Removes whatever it has set in the targets.
  virtual void Finish() = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_OBSERVER_H_
