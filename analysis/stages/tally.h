#ifndef STEPSCOPE_ANALYSIS_STAGES_TALLY_H_
#define STEPSCOPE_ANALYSIS_STAGES_TALLY_H_

#include <compare>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "profile/thread_history.h"

namespace stepscope {

// Where the time of every thread went during one stretch of a run. Which stage that is for is
// decided later, when more is known.
struct StageTally {
  static constexpr int32_t kStillWaiting = -1;

  struct Key {
    int32_t tid = 0;
    PathId path = 0;
    uint32_t series_mask = 0;
    uint32_t counters = 0;  // How many had started.
    v1::Reason reason = v1::REASON_UNSPECIFIED;
    int32_t waker = 0;
    bool holds_gil = false;
    bool writing = false;

    auto operator<=>(const Key&) const = default;
  };
  struct Amount {
    double ns = 0;
    uint64_t count = 0;
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = 0;

    void Add(const Amount& more);
    double span_ns() const {
      return last_ns > first_ns ? static_cast<double>(last_ns - first_ns) : 0;
    }
  };
  // A time throughout which a thread is known to have been at one place.
  struct Interval {
    int32_t tid = 0;
    PathId from_path = 0;
    PathId path = 0;
    uint32_t series_mask = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
  };
  struct Items {
    uint32_t ordinal = 0;  // Of the counter, in the order in which they started.
    bool stopped = false;
    std::map<int32_t, Amount> by_thread;
  };
  struct Steps {
    std::map<int32_t, Amount> exact;                 // By thread.
    std::deque<std::pair<int64_t, int64_t>> recent;  // The exact ones' starts and ends.
    Amount all_exact;
    bool holds_others = false;
    // The time in sampled steps, which may each stand for several.
    double sampled_ns = 0;
    double sampled_amid_ns = 0;   // The part of it that lies between exact ones.
    double sampled_since_ns = 0;  // The part of it since the latest exact one.
  };

  void Add(const v1::Batch& batch, const ThreadHistory& history, CodePaths::Reader& stacks);
  // Forgets all but which counters there are.
  void Restart();

  std::map<Key, Amount> cells;
  std::map<int32_t, ThreadInfo> threads;
  std::deque<Interval> intervals;  // The latest.
  std::map<std::string, Items> items;
  std::map<std::string, Steps> steps;

 private:
  void AddItems(const v1::Batch& batch);
  void AddStep(const v1::Step& step);
  void AddSample(const v1::Sample& sample, int64_t time_ns, PathId path);

  std::vector<int64_t> counter_starts_;
  std::map<int32_t, Interval> latest_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_TALLY_H_
