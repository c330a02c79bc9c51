#ifndef STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_
#define STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/clock.h"
#include "base/token_bucket.h"
#include "collector/observer.h"
#include "collector/python/python_processes.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// Finds the threads that serve requests, from how they wait:
//
//   an acceptor    waits on a listening socket
//   a worker       is started by a thread that serves, or woken by one from a wait in a library
//
// The functions that a thread is in while it so waits are its idle code. A request is a call of
// some other function.
class ServerThreads {
 public:
  struct Server {
    bool accepts = false;
    absl::flat_hash_set<uint64_t> idle_code;  // By the code object's address.
  };

  void OnThreadStart(const TargetProcess& process, const TreeObserver::NewThread& thread);
  void OnWait(const PythonProcess& python, int32_t tid, const StackObservation& seen);
  void OnWaitEnd(int32_t tid, const Sample& wait);
  void Forget(int32_t tid);

  // Null unless it serves.
  const Server* Find(int32_t tid) const;

 private:
  struct Other {
    int64_t next_check_ns = 0;
    int64_t pause_ns = 0;
    std::optional<std::vector<uint64_t>> idle_code;  // If its latest wait may be a worker's.
  };

  bool Accepts(const PythonProcess& python, const StackObservation& seen, Other& thread);

  absl::flat_hash_map<int32_t, Server> servers_;
  absl::flat_hash_map<int32_t, Other> others_;
  // In microseconds: reading /proc takes 0.2% of a core, after 100 ms.
  TokenBucket checks_{100'000, 500 * kMicrosecond};
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_
