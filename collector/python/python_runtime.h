#ifndef STEPSCOPE_COLLECTOR_PYTHON_PYTHON_RUNTIME_H_
#define STEPSCOPE_COLLECTOR_PYTHON_PYTHON_RUNTIME_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/loop_counters.h"
#include "collector/python/python_processes.h"
#include "collector/python/repeat_filter.h"
#include "collector/python/splicer.h"
#include "collector/python/stack_reader.h"
#include "collector/runtime/runtime.h"

namespace stepscope {

// CPython. The stacks that it gives are PythonStacks.
class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(PythonFeed* feed, bool show_interpreter, RawEvents* output)
      : processes_(feed, output),
        stacks_(&processes_, feed),
        counters_(feed),
        splicer_(show_interpreter) {}

  // For steps that are named in Python's own terms.
  PythonStackReader& stacks() { return stacks_; }

  PythonStack* Decode(int32_t pid, std::span<const uint8_t> record) override;
  void Splice(int32_t pid, const NativeStack& native, ManagedStack& managed, const NativeSink& sink,
              RawStack* out) override;
  uint64_t HashOf(const ManagedStack& managed) const override;
  Subscription::SnapshotReader WaitingThreadReader() const override;
  void Outline(int32_t pid, const ManagedStack& stack, bool through_imports,
               std::vector<ManagedFrame>* frames) override;
  bool IsEvaluating(int32_t pid, const NativeFrame& frame) const override;
  bool Supplies(int32_t pid, const Module& module) const override;
  void FollowLoops(const ThreadId& thread, const ManagedStack& stack,
                   std::span<const ManagedFrame> frames, int64_t time_ns) override;
  std::string NameOfCounter(uint32_t counter) const override { return counters_.NameOf(counter); }
  std::vector<Watchpoint> LandmarksOf(const ThreadId& thread, const ManagedCode& code,
                                      std::optional<uint64_t> head) override;

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;

 private:
  // A watchpoint's hit at a loop's head.
  struct HeadHit {
    FramePosition from;
    int32_t head = 0;
    int64_t cpu_ns = 0;
  };
  struct Thread {
    HeadHit head_hit;
    // The outermost functions of the job's own in its latest stacks, and their frames.
    std::vector<std::pair<PythonCodePtr, uint64_t>> own_calls;
    absl::flat_hash_map<uint64_t, RepeatFilter> repeats;  // By watched address.
  };

  static std::optional<ManagedStack::Arrival> ArrivalAt(const PythonProcess& process,
                                                        const python_record& record,
                                                        const PythonStack& stack);
  void CatchUpWithHit(const record_header& header, PythonStack& stack);

  PythonProcesses processes_;
  PythonStackReader stacks_;
  LoopCounters counters_;
  Splicer splicer_;
  absl::flat_hash_map<int32_t, std::vector<uint64_t>> fetch_functions_;  // By process.
  absl::flat_hash_map<int32_t, Thread> threads_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_PYTHON_RUNTIME_H_
