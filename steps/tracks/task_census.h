#ifndef STEPSCOPE_STEPS_TRACKS_TASK_CENSUS_H_
#define STEPSCOPE_STEPS_TRACKS_TASK_CENSUS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "collector/python/stack_reader.h"
#include "collector/python/tasks.h"
#include "model/event.h"

namespace stepscope {

// Finds out where one process's suspended asyncio tasks wait. It reads a slice of them at a time,
// and rests in between, so its cost is bounded however many there are.
class TaskCensus {
 public:
  explicit TaskCensus(PythonStackReader* stacks) : stacks_(stacks) {}

  // Gives a result if a round has ended and has news. With `is_last` it does a whole round.
  std::optional<WaitingTasks> Continue(const PythonProcess& python, int64_t now_ns, bool is_last);
  // The task whose coroutine has this frame has run, so its wait is a new one.
  void OnRan(uint64_t frame);

 private:
  struct Wait {
    uint64_t place = 0;  // A hash of the task's own chain.
    int64_t since_ns = 0;
    uint64_t objects =
        0;  // Likewise of its name and its future, which the next wait may not share.
  };
  struct Group {
    uint32_t task_count = 0;
    int64_t waiting_ns = -1;  // Of this task, which has waited longest.
    uint64_t task = 0;
  };

  void Count(TaskReader& reader, uint64_t task, int64_t now_ns);
  WaitingTasks EndRound(const PythonProcess& python, ObjectReader& objects, int64_t now_ns);

  PythonStackReader* stacks_;
  TaskList list_;
  std::vector<uint64_t> unread_;
  absl::flat_hash_map<uint64_t, Wait> earlier_waits_;  // By task, as is the next.
  absl::flat_hash_map<uint64_t, Wait> waits_;
  absl::flat_hash_set<uint64_t> ran_;
  std::map<uint64_t, Group> groups_;  // By place.
  int64_t round_cost_ns_ = 0;
  int64_t next_round_ns_ = 0;
  uint64_t told_places_ = 0;
  int64_t told_waiting_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TASK_CENSUS_H_
