#ifndef STEPSCOPE_COLLECTOR_PROCESS_TREE_OBSERVER_H_
#define STEPSCOPE_COLLECTOR_PROCESS_TREE_OBSERVER_H_

#include <cstdint>
#include <span>

#include "collector/process/target_process.h"
#include "model/event.h"

namespace stepscope {

// Is told, in time order, how the recorded processes change.
class TreeObserver {
 public:
  enum class CodeChange : uint8_t {
    kFoundAtAttach,
    kAboutToLaunch,  // `expected` will be loaded once the process is let go.
    kLoaded,         // By a fork, an exec or a dlopen.
  };
  struct NewThread {
    int32_t tid = 0;
    Moment at;
    ThreadId creator;  // Zero if it is not recorded. In another process, it has forked.
    bool found_at_attach = false;
  };

  virtual ~TreeObserver() = default;

  virtual void OnThreadStart(const TargetProcess& process, const NewThread& thread) = 0;
  // The thread has left `process.thread_slots` already, but its end is not in the output yet.
  virtual void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) = 0;
  // The new program is mapped already.
  virtual void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) = 0;
  virtual void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                            std::span<const ModulePtr> expected) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_TREE_OBSERVER_H_
