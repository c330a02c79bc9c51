#ifndef STEPSCOPE_COLLECTOR_THREADS_THREAD_CLOCKS_H_
#define STEPSCOPE_COLLECTOR_THREADS_THREAD_CLOCKS_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/feed/subscription.h"
#include "collector/threads/thread_event.h"

namespace stepscope {

// Does from perf's switch records what the BPF programs do in the scheduler: it keeps each thread's
// totals, and makes the same records. perf does not say when a thread is woken, so its delay on the
// run queue after a sleep counts as blocked. A thread's slot is its id. Pure.
class ThreadClocks {
 public:
  struct Thread {
    Moment since;  // Its last switch.
    ThreadId id;
    thread_state state = STATE_RUNNING;
    bool wait_has_stack = false;
    uint32_t switches = 0;
    int32_t parent_pid = 0;
    int32_t inner_tid = 0;
    std::string name;

    Moment At(int64_t time_ns) const;
    record_header Header(record_kind kind, int64_t time_ns) const;
  };

  explicit ThreadClocks(int64_t interval_ns) : interval_ns_(interval_ns) {}

  // Takes events in time order. Those of unknown threads are ignored.
  void Add(ThreadEvent event);
  // Keeps only as many samples as a longer interval gives.
  void Thin(int64_t interval_ns) { thinned_interval_ns_ = interval_ns; }

  Thread* Find(int32_t tid);
  absl::flat_hash_map<int32_t, Thread>& threads() { return threads_; }
  const absl::flat_hash_map<int32_t, Thread>& threads() const { return threads_; }
  // The caller takes them from the front.
  std::deque<std::vector<uint8_t>>& records() { return records_; }

 private:
  void Start(const ThreadEvent& event);
  void Exec(const ThreadEvent& event);
  void SwitchIn(Thread& thread, int64_t time_ns);
  void AddSample(const Thread& thread, ThreadEvent& event);
  void AddHit(const Thread& thread, const ThreadEvent& event);
  void EmitTask(const Thread& thread, record_kind kind, const ThreadEvent& event);
  template <typename Record>
  void Emit(const Record& record);

  const int64_t interval_ns_;
  int64_t thinned_interval_ns_ = interval_ns_;
  int64_t unsampled_ns_ = 0;
  absl::flat_hash_map<int32_t, Thread> threads_;
  std::deque<std::vector<uint8_t>> records_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_THREAD_CLOCKS_H_
