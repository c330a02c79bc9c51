#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RESOURCE_TRACKS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RESOURCE_TRACKS_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "proto/views.pb.h"

namespace stepscope {

// Gives the mean of each process's memory, and of each GPU's readings, in each column of a stretch
// of time.
class ResourceTracks {
 public:
  ResourceTracks(int64_t from_ns, int64_t to_ns, int64_t columns);

  // Its readings count from `run_start_ns`.
  void Add(const v1::Batch& batch, int64_t run_start_ns);
  // The processes have no names.
  void Finish(v1::GetResourcesResponse* response) const;

 private:
  struct Column {
    double sum = 0;
    double read_ns = 0;
  };
  struct Track {
    std::string name;
    double most = 0;
    std::map<int64_t, Column> columns;
  };
  using Key = std::pair<int32_t, v1::ResourceTrack::Kind>;  // With the process or the GPU.

  void Paint(Track& track, int64_t end_ns, int64_t span_ns, double value) const;
  bool Overlaps(int64_t end_ns, int64_t span_ns) const {
    return end_ns > from_ns_ && end_ns - span_ns < to_ns_;
  }

  const int64_t from_ns_;
  const int64_t to_ns_;
  const int64_t column_ns_;
  std::map<Key, Track> processes_;
  std::map<Key, Track> gpus_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RESOURCE_TRACKS_H_
