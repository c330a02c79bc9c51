#ifndef STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_
#define STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "collector/observer.h"
#include "collector/python/python_processes.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// Finds the threads that serve requests, from how they wait:
//
//   an acceptor    waits on a listening socket, or is too busy to wait in a loop that has one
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
  // An acceptor that has left the loops around its wait, as after a rendezvous, serves no more.
  void OnLook(int32_t tid, const PythonStack& stack);
  void OnWait(const PythonProcess& python, int32_t tid, const StackObservation& seen);
  // `loop_frames` are the outermost, which run an event loop. Zero if none is known to.
  void OnSample(const PythonProcess& python, int32_t tid, const StackObservation& seen,
                size_t loop_frames);
  void OnWaitEnd(int32_t tid, const Sample& wait);
  void Forget(int32_t tid);

  // Null unless it serves.
  const Server* Find(int32_t tid) const;

 private:
  // A frame of an acceptor's wait, and a loop that it is in. Without one, it stays where it is.
  struct Anchor {
    FramePosition position;
    std::shared_ptr<const ManagedCode> code;
    const CodeLoop* loop = nullptr;
  };
  struct Acceptor {
    int32_t pid = 0;
    std::vector<Anchor> anchors;
  };

  // `frames` are innermost first.
  void AddAcceptor(const PythonProcess& python, int32_t tid, std::span<const PythonFrame> frames);

  absl::flat_hash_map<int32_t, Server> servers_;
  absl::flat_hash_map<int32_t, Acceptor> acceptors_;
  // The code of other threads whose latest wait may be a worker's.
  absl::flat_hash_map<int32_t, absl::flat_hash_set<uint64_t>> waiting_;
  // An event loop that has not been seen to wait since `time_ns`.
  struct BusyLoop {
    int64_t time_ns = 0;
    int64_t patience_ns = 0;
  };
  absl::flat_hash_map<int32_t, BusyLoop> busy_loops_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_SERVER_THREADS_H_
