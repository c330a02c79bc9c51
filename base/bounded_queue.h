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
    changed_.wait(lock, [&] { return items_.empty() || load_ + weight <= capacity_; });
    load_ += weight;
    items_.emplace_back(std::move(value), weight);
    changed_.notify_all();
  }

  // Waits for a value. Returns nothing once the queue is closed and empty.
  std::optional<T> Pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !items_.empty(); });
    if (items_.empty()) return std::nullopt;
    std::optional<T> value(std::move(items_.front().first));
    load_ -= items_.front().second;
    items_.pop_front();
    changed_.notify_all();
    return value;
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  const size_t capacity_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::deque<std::pair<T, size_t>> items_;
  size_t load_ = 0;
  bool closed_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_BOUNDED_QUEUE_H_
