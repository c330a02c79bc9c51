#ifndef STEPSCOPE_COLLECTOR_DUMP_THREAD_READER_H_
#define STEPSCOPE_COLLECTOR_DUMP_THREAD_READER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/feed/subscription.h"
#include "collector/threads/outside_python.h"

namespace stepscope {

// Reads threads as they are now, without stopping them.
//
// A waiting thread is read through /proc, and the reading counts if the thread has not run
// meanwhile. A running one gets a single perf sample for its native stack. Its Python frames are
// read just before and after that, and the two kinds are joined only if those agree.
class ThreadReader final : public PythonFeed {
 public:
  // Its record has registers only if it has a native stack. `read_python` is for a waiting thread.
  // Nothing if the thread has ended.
  std::optional<Subscription::Snapshot> Read(const ThreadId& thread,
                                             const Subscription::SnapshotReader& read_python);

  // A thread must be added before the interpreter of its process is described.
  void Add(const ThreadId& thread);

  std::optional<uint64_t> DescribePython(uint64_t runtime, const python_layout& layout) override;
  void ReadPythonOf(uint32_t slot, int32_t tid, uint64_t description) override;
  uint64_t ThreadPointerOf(uint32_t slot, int32_t tid) override;
  void ReadCountersOf(int32_t /*tid*/, const counter_paths& /*paths*/) override {}

 private:
  struct Identity {
    ThreadId thread;
    int32_t inner_tid = 0;
  };

  std::vector<uint8_t> ReadRunningPython(const ThreadId& thread);
  // Whether the thread shows itself to be running bytecode, and so has no native frames of
  // interest.
  bool MovesOn(const ThreadId& thread, const std::vector<uint8_t>& python);

  OutsidePython python_;
  absl::flat_hash_map<int32_t, Identity> threads_;
  // For all running threads together, since each may first have to wait for a CPU.
  int64_t patience_ns_ = kSecond;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_DUMP_THREAD_READER_H_
