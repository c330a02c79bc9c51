#ifndef STEPSCOPE_COLLECTOR_TARGET_TREE_H_
#define STEPSCOPE_COLLECTOR_TARGET_TREE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "collector/begun_wait.h"
#include "collector/feed/subscription.h"
#include "collector/perf/sideband.h"
#include "collector/probes/duplicate_hits.h"
#include "collector/process/module_cache.h"
#include "collector/process/perf_map.h"
#include "collector/process/tree_observer.h"
#include "collector/reasons/listeners.h"
#include "collector/reasons/wait_targets.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

struct TargetThread {
  ThreadId id;
  uint32_t slot = 0;
  TargetProcess* process = nullptr;
  PerfMap* perf_map = nullptr;  // The process's.
  int64_t start_ns = 0;
  Moment last;        // The end of its latest record.
  bool held = false;  // It has yet to exec the command that it was forked for, and is not reported.

  int64_t cpu_at_last_sample_ns = 0;
  // Its latest CPU sample or preemption that had a stack. A short preemption borrows from it.
  RawStack running_stack;
  Activity running_activity;
  bool running_yields = false;
  // For kernels on which a wait's stack is taken before the wait ends.
  BegunWait begun_wait;
  RawStack wait_stack;
  int64_t wait_stack_since_ns = 0;
  int32_t wait_syscall = -1;
  Activity wait_activity;
  WaitObject wait_object;
  ListenerWaits::Thread listening;
  DuplicateHits hits;

  std::vector<uint8_t> python_record;  // The latest. Its stack record follows it in the ring.

  // Empty if that stack record came without one.
  std::span<const uint8_t> PythonRecordFor(const record_header& stack) const {
    const auto* header = reinterpret_cast<const record_header*>(python_record.data());
    if (python_record.empty() || header->time_ns != stack.time_ns) return {};
    return python_record;
  }
};

// The recorded processes and threads, kept up from fork, exec, exit and mapping records.
class TargetTree {
 public:
  struct Root {
    int32_t pid = 0;
    RightsPtr rights;  // A process of the tree that these may not trace is left out.
    // Set if it is held until it execs: the files that it is then expected to load.
    std::optional<std::vector<std::string>> launch_files;
  };

  // The observers are told in their order.
  TargetTree(Root root, Subscription* subscription, std::vector<TreeObserver*> observers,
             RawEvents* output)
      : root_(std::move(root)),
        subscription_(subscription),
        observers_(std::move(observers)),
        output_(output) {}

  void OnTask(const task_record& record);
  void OnSideband(const SidebandRecord& record);
  // The thread that a record is from; it is started here if its own start was lost. Null while
  // held, and if it is left out.
  TargetThread* ThreadOf(const record_header& header);
  void End(int32_t tid, const Moment& at, ThreadEndCause cause, int32_t wait_status = 0,
           bool is_oom_victim = false);

  const absl::node_hash_map<int32_t, TargetThread>& threads() const { return threads_; }

  std::vector<ThreadId> ThreadIds() const;

  // Whether the root process has become one that may not be recorded.
  bool root_forbidden() const { return root_forbidden_; }

 private:
  // Null if it is left out.
  TargetThread* Start(const task_record& record);
  void Forbid(const record_header& header);
  void Announce(TargetThread& thread, const task_record& record, const ThreadId& creator);
  void CodeChanged(const TargetProcess& process, TreeObserver::CodeChange change, int64_t time_ns,
                   std::span<const ModulePtr> expected = {});
  void Exec(const task_record& record);
  void ReadMappings(TargetProcess& process);

  const Root root_;
  Subscription* subscription_;
  const std::vector<TreeObserver*> observers_;
  RawEvents* output_;
  ModuleCache modules_{root_.rights};
  bool root_forbidden_ = false;
  bool noted_forbidden_ = false;
  absl::node_hash_map<int32_t, TargetProcess> processes_;
  absl::node_hash_map<int32_t, PerfMap> perf_maps_;  // By process.
  absl::node_hash_map<int32_t, TargetThread> threads_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_TARGET_TREE_H_
