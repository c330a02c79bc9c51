#ifndef STEPSCOPE_COLLECTOR_MEMORY_MEMORY_WATCH_H_
#define STEPSCOPE_COLLECTOR_MEMORY_MEMORY_WATCH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "collector/memory/memory_owners.h"
#include "collector/memory/shared_growth.h"
#include "collector/process/tree_observer.h"

namespace stepscope {

// Reports the memory of each process that runs: how much it holds, its limit, and whose it is.
// A process that sleeps costs nothing.
class MemoryWatch final : public TreeObserver {
 public:
  // `registers` is null if malloc may not be probed.
  MemoryWatch(DebugRegisters* registers, RawEvents* output);

  // For each record of a thread that has run.
  void OnActivity(int32_t pid, const Moment& at, int64_t shared_bytes);
  // `stack` is null if the event has no weight.
  void OnEvent(const ThreadId& thread, int64_t time_ns, const memory_event& event,
               const RawStack* stack);
  // Call each time that the rings have been drained. Returns the time by which to call it again.
  int64_t OnIdle(int64_t now_ns);

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;

 private:
  struct Process {
    const TargetProcess* target = nullptr;
    std::unique_ptr<MemoryOwners> owners;  // From its first sampled page or growth on.
    int64_t first_bytes = 0;
    int64_t window_start_ns = 0;
    std::optional<MemoryReading> window;
    int64_t limit_read_ns = 0;
    int64_t bytes_at_limit_read = 0;
    int64_t shared_bytes = 0;  // At its latest record.
    SharedGrowth shared_growth;
  };

  MemoryOwners* OwnersOf(Process& process);
  void EndProgram(Process& process);
  void CloseWindow(Process& process, int64_t end_ns, bool is_alive);
  void AddLimit(Process& process, MemoryReading* reading);

  DebugRegisters* registers_;
  RawEvents* output_;
  absl::flat_hash_map<int32_t, Process> processes_;
  size_t owner_count_ = 0;
  int64_t limit_read_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_MEMORY_WATCH_H_
