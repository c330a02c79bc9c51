#ifndef STEPSCOPE_ANALYSIS_MEMORY_HISTORY_H_
#define STEPSCOPE_ANALYSIS_MEMORY_HISTORY_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "analysis/coarse_series.h"
#include "analysis/memory_trend.h"
#include "profile/code_paths.h"
#include "profile/thread_history.h"
#include "proto/events.pb.h"

namespace stepscope {

// What is remembered of a run's memory. Its size is bounded. Times are Unix times.
class MemoryHistory {
 public:
  struct Sample {
    int32_t pid = 0;
    int64_t time_ns = 0;
    PathId path = 0;
    int64_t bytes = 0;  // Negative for a release.
    bool from_allocator = false;
  };
  struct Process {
    ThreadInfo main_thread;  // May be null.
    CoarseSeries<MemoryFloor> floors;
    int64_t latest_ns = 0;
    int64_t most_bytes = 0;  // In its latest reading.
    std::optional<v1::MemoryReading> limit_reading;
    int64_t copied_bytes = 0;
    uint64_t copy_sample_count = 0;
  };

  void Add(const v1::Batch& batch, const ThreadHistory& history, CodePaths::Reader& stacks);

  const std::map<int32_t, Process>& processes() const { return processes_; }
  // The latest of each fate.
  const std::deque<Sample>& kept() const { return kept_; }
  const std::deque<Sample>& freed() const { return freed_; }
  const std::deque<Sample>& copied() const { return copied_; }
  // The first process that the kernel has killed for memory, and how many it has.
  const std::optional<Process>& first_killed() const { return first_killed_; }
  uint64_t killed_count() const { return killed_count_; }

 private:
  Process& ProcessFor(int32_t pid, const ThreadHistory& history);

  std::map<int32_t, Process> processes_;
  std::deque<Sample> kept_;
  std::deque<Sample> freed_;
  std::deque<Sample> copied_;
  std::optional<Process> first_killed_;
  uint64_t killed_count_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_MEMORY_HISTORY_H_
