#ifndef STEPSCOPE_COLLECTOR_GPU_GPU_POLLER_H_
#define STEPSCOPE_COLLECTOR_GPU_GPU_POLLER_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "model/event.h"

namespace stepscope {

// Reads the GPUs that some processes use, on a thread of its own. No call of this class waits for
// the driver for more than a moment: a thread that hangs in it is left behind.
class GpuPoller {
 public:
  struct News {
    std::vector<GpuReading> readings;
    std::string problem;  // Why there are none, if that is worth telling.
    int64_t cpu_ns = 0;   // The thread's, so far.
  };

  explicit GpuPoller(std::set<int32_t> pids);
  ~GpuPoller();

  void SetProcesses(std::set<int32_t> pids);
  News Take();

 private:
  class Worker;
  struct Shared {
    std::mutex mutex;  // Guards all below.
    std::condition_variable changed;
    std::set<int32_t> pids;
    News news;
    int64_t busy_since_ns = 0;  // Zero while the thread rests.
    bool is_stopped = false;
    bool has_ended = false;
    bool is_abandoned = false;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_GPU_GPU_POLLER_H_
