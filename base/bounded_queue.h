#ifndef STEPSCOPE_BASE_BOUNDED_QUEUE_H_
#define STEPSCOPE_BASE_BOUNDED_QUEUE_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

namespace stepscope {

// Hands values from one thread to another. A full queue makes the producer wait.
template <typename T>
class BoundedQueue {
 public:
  // `capacity` is in the unit of the weights given to Push.
  explicit BoundedQueue(size_t capacity) : capacity_(capacity) {}

  void Push(T value, size_t weight = 1) {
    std::unique_lock lock(mutex_);
    drained_.wait(lock, [&] { return items_.empty() || load_ + weight <= capacity_; });
    load_ += weight;
    items_.emplace_back(std::move(value), weight);
    filled_.notify_one();
  }

  // Waits for a value. Returns nothing once the queue is closed and empty.
  std::optional<T> Pop() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [&] { return closed_ || !items_.empty(); });
    if (items_.empty()) return std::nullopt;
    std::optional<T> value(std::move(items_.front().first));
    load_ -= items_.front().second;
    items_.pop_front();
    drained_.notify_all();
    return value;
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    filled_.notify_all();
  }

 private:
  const size_t capacity_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable filled_;
  std::condition_variable drained_;
  std::deque<std::pair<T, size_t>> items_;
  size_t load_ = 0;
  bool closed_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_BOUNDED_QUEUE_H_
