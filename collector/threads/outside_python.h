#ifndef STEPSCOPE_COLLECTOR_THREADS_OUTSIDE_PYTHON_H_
#define STEPSCOPE_COLLECTOR_THREADS_OUTSIDE_PYTHON_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/bpf/python_records.h"
#include "model/event.h"

namespace stepscope {

// Reads the Python frames of a running thread, which can change during a read. It reads them again
// and keeps the outer frames that stood still, so a stack may lack its innermost calls but seldom
// mixes two.
class OutsidePython {
 public:
  uint64_t Describe(uint64_t runtime, const python_layout& layout);
  // Zero forgets the process.
  void Set(int32_t pid, uint64_t description);
  void SetCounters(int32_t tid, const counter_paths& paths);

  uint64_t ThreadPointerOf(const ThreadId& thread, int32_t inner_tid);
  // The bytes of a python_record; empty if the thread runs no Python. If it is `too_late`, the
  // record says that the frames are unknown.
  std::vector<uint8_t> Read(const ThreadId& thread, int32_t inner_tid, bool too_late);

 private:
  struct ThreadState {
    uint64_t pointer = 0;
    uint64_t address = 0;
  };
  struct Process {
    uint64_t description = 0;
    int64_t listed_ns = 0;
    absl::flat_hash_map<int32_t, ThreadState> states;  // By inner thread id.
  };

  ThreadState StateOf(Process& process, int32_t tid, int32_t inner_tid);
  const python_layout& LayoutOf(const Process& process) const {
    return layouts_[process.description >> PYTHON_LAYOUT_SHIFT];
  }

  std::vector<python_layout> layouts_;
  absl::flat_hash_map<int32_t, Process> processes_;
  absl::flat_hash_map<int32_t, counter_paths> counters_;  // By thread.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_OUTSIDE_PYTHON_H_
