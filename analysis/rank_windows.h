#ifndef STEPSCOPE_ANALYSIS_RANK_WINDOWS_H_
#define STEPSCOPE_ANALYSIS_RANK_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "analysis/progress_watch.h"
#include "proto/events.pb.h"

namespace stepscope {

// Cuts each rank of a launcher into windows of a second, so that ranks can be compared although no
// loop has been found. These are no steps of the run: all that is known of them is their samples.
class RankWindows {
 public:
  // Those that have ended since the last call, in order. Each has its rank.
  std::vector<v1::Step> Take(const ProgressWatch& watch, int64_t now_ns);

 private:
  int64_t start_ns_ = 0;  // Of the next.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_RANK_WINDOWS_H_
