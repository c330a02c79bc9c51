#include "timeline/track_clock.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace stepscope {

Moment TrackClock::At(const Moment& thread_at) const {
  if (thread_at.time_ns <= own_.time_ns) return own_;
  Moment at = own_.After(is_running_ ? Between(thread_, thread_at)
                                     : TimeSplit{.blocked_ns = thread_at.time_ns - own_.time_ns});
  if (!thread_at.memory.known()) return at;
  at.memory.resident_pages = thread_at.memory.resident_pages;
  at.memory.anonymous_pages = thread_at.memory.anonymous_pages;
  if (is_running_ && thread_.memory.known()) {
    at.memory.faults += thread_at.memory.faults - thread_.memory.faults;
    at.memory.major_faults += thread_at.memory.major_faults - thread_.memory.major_faults;
  }
  return at;
}

void TrackClock::Switch(const Moment& thread_at) {
  if (thread_at.time_ns <= own_.time_ns) return;
  own_ = At(thread_at);
  thread_ = thread_at;
}

void TrackClock::Suspend(const Moment& thread_at, StackPtr stack) {
  static const auto* const unseen = new StackPtr(MarkerStack("[suspended]"));
  Switch(thread_at);
  is_running_ = false;
  awaiting_ = std::move(stack);
  if (awaiting_ == nullptr) awaiting_ = *unseen;
}

void TrackClock::Resume(const Moment& thread_at) {
  Switch(thread_at);
  is_running_ = true;
}

std::vector<Sample> TrackClock::Suspension(int64_t ready_ns, int64_t end_ns) const {
  std::vector<Sample> parts;
  Moment from = own_;
  for (const auto& [reason, until_ns] :
       {std::pair(Reason::kAwait, std::min(ready_ns, end_ns)), {Reason::kBehindTask, end_ns}}) {
    if (is_running_ || until_ns <= from.time_ns) continue;
    const TimeSplit length{.blocked_ns = until_ns - from.time_ns};
    parts.push_back({.at = from,
                     .state = ThreadState::kSleeping,
                     .wait = length,
                     .weight = length,
                     .stack = awaiting_,
                     .blocked_on = reason});
    from = from.After(length);
  }
  return parts;
}

}  // namespace stepscope
