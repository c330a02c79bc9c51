#ifndef STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_
#define STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_

#include <cstdint>
#include <span>
#include <string>

#include "collector/bpf/records.h"
#include "collector/process/tree_observer.h"
#include "collector/python/python_stack.h"
#include "model/event.h"
#include "steps/native/call_tracker.h"
#include "steps/step_spec.h"

namespace stepscope {

// A way of telling where steps begin and end. The collector shows it what happens in the recorded
// processes, in time order, and it adds step marks to the collector's output.
class BoundarySource : public TreeObserver {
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
  // Called before the sample that has this stack is added to the output. `python` is null if the
  // process runs none.
  virtual void OnStack(const TargetProcess& process, int32_t tid,
                       const CallTracker::Sighting& sighting, const PythonStack* python) = 0;
  // The thread has stayed in the wait whose stack was shown last, until its end.
  virtual void OnWaitEnd(int32_t tid, const Sample& wait) = 0;
  virtual void OnLoss(const Gap& gap) = 0;
  // Called whenever the rings have been drained. Returns by when it wants to be called again.
  virtual int64_t OnIdle(int64_t /*now_ns*/) { return INT64_MAX; }

  // Removes a series' probes for good. Its boundaries then come from samples.
  virtual void UseSamplesFor(uint32_t series) = 0;

  // Whether the instruction at this address of a process is replaced by a trap.
  virtual bool HasTrapAt(const TargetProcess& /*process*/, uint64_t /*address*/) const {
    return false;
  }
  // One bit for each series that has boundaries.
  virtual uint32_t FoundSeries() const = 0;
  // Why a name has none, and the remedy. Empty if the source knows nothing that bears on it. Can
  // take a second.
  virtual std::string Explain(const StepSpec& spec) const = 0;
  // Removes whatever it has set in the targets.
  virtual void Finish() = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_
