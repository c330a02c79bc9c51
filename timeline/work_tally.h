#ifndef STEPSCOPE_TIMELINE_WORK_TALLY_H_
#define STEPSCOPE_TIMELINE_WORK_TALLY_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "model/event.h"

namespace stepscope {

// How much each living thread has worked since the last Reset.
class WorkTally {
 public:
  void Start(const ThreadStart& start);
  void Rename(const ThreadRename& rename);
  void End(const ThreadId& thread) { threads_.erase(thread.tid); }
  void Add(const Sample& sample);
  void Reset();

  double Of(const ThreadId& thread) const;
  // The first to start among the job's own threads that have worked this long. The thread that
  // drives a job starts its helpers, and may well be less busy than they.
  std::optional<ThreadId> OldestWith(double work_ns) const;
  // Both must be alive.
  bool IsOlder(const ThreadId& one, const ThreadId& other) const {
    return threads_.at(one.tid).order < threads_.at(other.tid).order;
  }

 private:
  struct Thread {
    ThreadId id;
    uint64_t order = 0;
    bool serves_runtime = false;
    double work_ns = 0;
  };

  absl::flat_hash_map<int32_t, Thread> threads_;
  uint64_t started_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_WORK_TALLY_H_
