#include "timeline/hold_back.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace stepscope {
namespace {

struct Position {
  int32_t tid = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// Nothing for an event that has no time of its own.
std::optional<Position> PositionOf(const Event& event) {
  return std::visit(
      []<typename Kind>(const Kind& value) -> std::optional<Position> {
        if constexpr (std::is_same_v<Kind, Sample>) {
          return Position{value.thread.tid, value.at.time_ns, value.end().time_ns};
        } else if constexpr (requires { value.at; }) {
          return Position{value.thread.tid, value.at.time_ns, value.at.time_ns};
        } else {
          return std::nullopt;
        }
      },
      event);
}

}  // namespace

void HoldBack::Add(Event event) {
  if (const auto* release = std::get_if<Release>(&event)) {
    holding_ = release->time_ns != INT64_MAX;
    released_ns_ = std::max(released_ns_, release->time_ns);
    while (!held_.empty() && PositionOf(held_.front()).value_or(Position()).end_ns < released_ns_)
      PassOnOldest();
  } else if (const auto* late = std::get_if<LateMarks>(&event)) {
    Insert(*late);
  } else if (!holding_ || std::holds_alternative<SeriesFound>(event) ||
             std::holds_alternative<TraceChunk>(event)) {
    pass_on_(event);
  } else {
    held_.push_back(std::move(event));
    if (held_.size() > kMaxEvents) PassOnOldest();
  }
}

void HoldBack::PassOnOldest() {
  released_ns_ = std::max(released_ns_, PositionOf(held_.front()).value_or(Position()).end_ns);
  pass_on_(held_.front());
  held_.pop_front();
}

void HoldBack::Insert(const LateMarks& late) {
  std::map<int32_t, std::deque<const StepMark*>> by_thread;
  for (const StepMark& mark : late.marks) {
    if (mark.at.time_ns >= released_ns_) by_thread[mark.thread.tid].push_back(&mark);
  }
  std::deque<Event> merged;
  const auto add_up_to = [&](std::deque<const StepMark*>& marks, int64_t time_ns) {
    for (; !marks.empty() && marks.front()->at.time_ns <= time_ns; marks.pop_front())
      merged.emplace_back(*marks.front());
  };
  for (Event& event : held_) {
    const std::optional<Position> position = PositionOf(event);
    const auto marks = position ? by_thread.find(position->tid) : by_thread.end();
    if (position && marks != by_thread.end() && !std::holds_alternative<ThreadStart>(event))
      add_up_to(marks->second, position->start_ns);
    merged.push_back(std::move(event));
  }
  for (auto& [tid, marks] : by_thread) add_up_to(marks, INT64_MAX);
  held_ = std::move(merged);
}

}  // namespace stepscope
