#ifndef STEPSCOPE_COLLECTOR_STEPS_BOUNDARY_SOURCE_H_
#define STEPSCOPE_COLLECTOR_STEPS_BOUNDARY_SOURCE_H_

#include <cstdint>
#include <span>
#include <string>

#include "collector/bpf/records.h"
#include "collector/process/target_process.h"
#include "collector/steps/call_tracker.h"
#include "model/event.h"

namespace stepscope {

// A way of telling where steps begin and end. The collector shows it what happens in the recorded
// processes, in time order, and it adds step marks to the collector's output.
class BoundarySource {
 public:
  enum class CodeChange : uint8_t {
    kFoundAtAttach,
    kAboutToLaunch,  // `expected` will be loaded once the process is let go.
    kLoaded,         // By a fork, an exec or a dlopen.
  };

  virtual ~BoundarySource() = default;

  // `forked_from` is the thread that forked, if this is a new process, and else 0.
  virtual void OnThreadStart(const ThreadId& thread, const Moment& at, int32_t forked_from) = 0;
  // The thread has left `process.thread_slots` already, but its end is not in the output yet.
  virtual void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) = 0;
  virtual void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) = 0;
  virtual void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                            std::span<const ModulePtr> expected) = 0;
  virtual void OnProbe(const TargetProcess& process, const probe_record& record) = 0;
  // Called before the sample that has this stack is added to the output.
  virtual void OnStack(const TargetProcess& process, int32_t tid,
                       const CallTracker::Sighting& sighting) = 0;
  virtual void OnLoss(const Gap& gap) = 0;

  // Whether the instruction at this address of a process is replaced by a trap.
  virtual bool HasTrapAt(const TargetProcess& process, uint64_t address) const = 0;
  // Empty if every step name has a boundary. Otherwise why not, and the remedy. Can take a second.
  virtual std::string ExplainMissing() const = 0;
  virtual bool AnyMissing() const = 0;
  // Removes whatever it has set in the targets.
  virtual void Finish() = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_STEPS_BOUNDARY_SOURCE_H_
