#ifndef STEPSCOPE_COLLECTOR_PYTHON_PYTHON_PROCESSES_H_
#define STEPSCOPE_COLLECTOR_PYTHON_PYTHON_PROCESSES_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "collector/feed/subscription.h"
#include "collector/process/remote_memory.h"
#include "collector/process/tree_observer.h"
#include "collector/python/interpreter.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// A process whose Python frames can be read.
struct PythonProcess {
  const TargetProcess* target = nullptr;
  InterpreterPtr interpreter;
  uint64_t bias = 0;
  uint64_t description = 0;  // For the BPF programs.
  std::shared_ptr<Memory> memory;
  int64_t read_since_ns = 0;
  int32_t forked_from = 0;  // A process that had the same objects at the same addresses.

  uint64_t runtime() const { return interpreter->runtime + bias; }
};

// Knows which recorded processes run CPython, and keeps the BPF programs told. An interpreter that
// it cannot read gets a notice.
class PythonProcesses final : public TreeObserver {
 public:
  PythonProcesses(PythonFeed* feed, RawEvents* output) : feed_(feed), output_(output) {}

  // Null if it has no interpreter that can be read.
  const PythonProcess* Find(int32_t pid) const;
  // Why the latest interpreter that was refused was, as a clause. Empty if none was.
  const std::string& refusal() const { return refusal_; }

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;

 private:
  const InterpreterPtr& InterpreterIn(const Module& module);
  void Search(const TargetProcess& process, int32_t live_tid);
  void Refuse(int32_t pid, const Interpreter& interpreter, absl::string_view reason);
  void Publish(const TargetProcess& process, uint64_t description);

  PythonFeed* feed_;
  RawEvents* output_;
  absl::flat_hash_map<uint64_t, InterpreterPtr> by_module_;  // Null for most.
  absl::node_hash_map<int32_t, PythonProcess> processes_;
  absl::flat_hash_set<std::string> refusals_;
  std::string refusal_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_PYTHON_PROCESSES_H_
