#ifndef STEPSCOPE_ORCHESTRATOR_STORE_TIMELINE_BUILDER_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_TIMELINE_BUILDER_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "proto/batch.h"
#include "proto/views.pb.h"

namespace stepscope {

// Says what each thread did most in each column of a stretch of time.
class TimelineBuilder {
 public:
  TimelineBuilder(int64_t from_ns, int64_t to_ns, int64_t columns, const TrackKey& wanted);

  // Batches come in time order. Their samples count from `run_start_ns`.
  void Add(const v1::Batch& batch, int64_t run_start_ns);
  // The busiest threads and tasks, and always the wanted one. They have no names.
  void Finish(v1::Timeline* timeline);

 private:
  using Key = std::pair<int32_t, TrackKey>;                 // With its process.
  using Doing = std::tuple<v1::Reason, uint32_t, int32_t>;  // With a function and a waker.
  struct Span {
    int64_t first = 0;
    int64_t end = 0;
    Doing doing;
  };
  struct Track {
    int64_t cpu_ns = 0;
    int64_t painted_ns = 0;
    // The latest sample on the CPU reaches so far, unless another comes before.
    Doing running;
    int64_t running_until_ns = 0;
    int64_t column = 0;
    std::map<Doing, int64_t> shares_ns;  // Of that column.
    std::vector<Span> spans;
  };

  uint32_t NumberOf(const v1::Function& function);
  void AddSample(Track& track, const v1::Sample& sample, int64_t time_ns, uint32_t function) const;
  void Paint(Track& track, int64_t start_ns, int64_t end_ns, const Doing& doing) const;
  static void CloseColumn(Track& track);
  static void Append(Track& track, const Span& span);

  const int64_t from_ns_;
  const int64_t to_ns_;
  const TrackKey wanted_;
  const int64_t column_ns_;
  std::map<Key, Track> tracks_;
  std::vector<v1::Function> functions_;
  absl::flat_hash_map<std::string, uint32_t> numbers_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_TIMELINE_BUILDER_H_
