#ifndef STEPSCOPE_COLLECTOR_THREADS_THREAD_RINGS_H_
#define STEPSCOPE_COLLECTOR_THREADS_THREAD_RINGS_H_

#include <linux/perf_event.h>

#include <vector>

#include "absl/status/statusor.h"
#include "collector/perf/perf_ring.h"
#include "collector/perf/sampling_event.h"

namespace stepscope {

// Per-thread perf events, which need no privilege for one's own threads. The kernel hands them on
// to new threads only if each is bound to a CPU, so a thread has one on each, and all of a CPU's
// share one ring.
class ThreadRings {
 public:
  static absl::StatusOr<ThreadRings> Open(const SamplingEvent& event);

  // Follows a thread and all that it starts. NotFound if it has ended.
  absl::Status Follow(int32_t tid);
  void FollowNone() { events_.clear(); }
  void Drain(const PerfRecordVisitor& visit) const;

  bool sees_kernel() const { return attr_.exclude_kernel == 0; }
  size_t bytes() const { return rings_.size() * ring_bytes_; }
  std::vector<int> descriptors() const;

 private:
  absl::Status MapRings();

  SamplingEvent event_;
  perf_event_attr attr_{};
  std::vector<int> cpus_;
  size_t ring_bytes_ = 0;
  std::vector<PerfRing> rings_;  // One for each of `cpus_`.
  std::vector<UniqueFd> events_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_THREAD_RINGS_H_
