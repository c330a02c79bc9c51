#ifndef STEPSCOPE_STEPS_NATIVE_LINK_CLOSER_H_
#define STEPSCOPE_STEPS_NATIVE_LINK_CLOSER_H_

#include <atomic>
#include <thread>
#include <vector>

#include "base/bounded_queue.h"
#include "base/file.h"

namespace stepscope {

// Closes probes' descriptors on other threads. Removing a uprobe waits tens of milliseconds for the
// kernel, and the rings must be drained meanwhile. The destructor waits until all are closed.
class LinkCloser {
 public:
  LinkCloser() = default;
  ~LinkCloser();

  void Close(std::vector<UniqueFd> links);

 private:
  BoundedQueue<UniqueFd> queue_{2048};
  std::atomic<size_t> open_ = 0;  // Queued or being closed. It only decides when to add a thread.
  std::vector<std::thread> threads_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_LINK_CLOSER_H_
