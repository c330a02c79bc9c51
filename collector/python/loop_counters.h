#ifndef STEPSCOPE_COLLECTOR_PYTHON_LOOP_COUNTERS_H_
#define STEPSCOPE_COLLECTOR_PYTHON_LOOP_COUNTERS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/clock.h"
#include "base/token_bucket.h"
#include "collector/python/counter.h"
#include "collector/python/counter_search.h"
#include "collector/python/python_processes.h"

namespace stepscope {

// Finds the counters of the loops that each thread stays in, has the kernel read them with the
// thread's stacks, and turns those readings into counts.
class LoopCounters {
 public:
  // A loop in one frame.
  struct Followed {
    PythonCodePtr code;
    ManagedLoop place;
    // What the loop calls to fetch an item. Zero if it has no iterator, or runs it inline.
    uint64_t fetch_function = 0;
    std::vector<Counter> counters;

    double presence = 0;    // Rises with each stack that has the loop, and fades with the others.
    int64_t search_ns = 0;  // When to look for a counter next.
    int64_t pause_ns = 0;
    int64_t found_ns = 0;
    int misreadings = 0;  // In a row.
    std::vector<CounterGuess> guesses;
    int64_t guessed_ns = 0;
  };

  explicit LoopCounters(PythonFeed* feed) : feed_(feed) {}

  // `frames` are the outer ones of `stack`, as Runtime::Outline gives them.
  void Follow(const PythonProcess& process, int32_t tid, const PythonStack& stack,
              std::span<const ManagedFrame> frames, int64_t time_ns);
  // Fills in the counts, and the arrival for a hit at a loop's fetch.
  void Decode(const PythonProcess& process, const python_record& record, PythonStack* stack);
  void Forget(int32_t tid);

  // Null if there is none.
  const counter_paths* PathsOf(int32_t tid) const;
  const Followed* Find(int32_t tid, uint64_t code_key, uint64_t head) const;
  std::string NameOf(uint32_t counter) const;

 private:
  struct Thread {
    std::vector<Followed> loops;
    counter_paths paths{};
  };

  // These two return whether the loop's counters have changed.
  bool Search(const PythonProcess& process, Followed& loop, int64_t time_ns);
  bool Guess(const PythonProcess& process, const RunningLoop& running,
             const std::optional<Variable>& iterator, Followed& loop, int64_t time_ns);
  void Publish(const PythonProcess& process, int32_t tid, Thread& thread);

  PythonFeed* feed_;
  absl::node_hash_map<int32_t, Thread> threads_;
  absl::flat_hash_map<uint32_t, std::string> names_;  // Of guessed counters.
  uint32_t next_id_ = 1;
  // Searches take a five-hundredth of a core at most, after a burst.
  TokenBucket search_ns_{20 * kMillisecond, 500};
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_LOOP_COUNTERS_H_
