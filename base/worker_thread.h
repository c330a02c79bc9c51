#ifndef STEPSCOPE_BASE_WORKER_THREAD_H_
#define STEPSCOPE_BASE_WORKER_THREAD_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace stepscope {

// Calls a function again and again on a thread of its own, until it is destroyed. Declare it after
// the members that the function uses.
class WorkerThread {
 public:
  // `turn` returns the nanoseconds to wait before the next call.
  explicit WorkerThread(std::function<int64_t()> turn)
      : thread_([this, turn = std::move(turn)] {
          for (int64_t pause_ns = 0; Pause(pause_ns);) pause_ns = turn();
        }) {}
  ~WorkerThread() {
    Set(&stopping_);
    thread_.join();
  }

  // Cuts the current or the next wait short.
  void Wake() { Set(&woken_); }

 private:
  void Set(bool* flag) {
    const std::lock_guard lock(mutex_);
    *flag = true;
    changed_.notify_all();
  }
  bool Pause(int64_t ns) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::nanoseconds(ns), [this] { return stopping_ || woken_; });
    woken_ = false;
    return !stopping_;
  }

  std::mutex mutex_;  // Guards the two flags.
  std::condition_variable changed_;
  bool stopping_ = false;
  bool woken_ = false;
  std::thread thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_WORKER_THREAD_H_
