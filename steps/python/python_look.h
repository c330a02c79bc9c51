#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/text.h"
#include "model/event.h"
#include "steps/python/step_code.h"

namespace stepscope {

struct WatchHit {
  // It refers to the record.
  static WatchHit Of(const python_record& record) {
    return {.address = record.watched_address,
            .pc = record.pc,
            .exception = {record.exception, strnlen(record.exception, sizeof record.exception)},
            .exception_object = record.exception_object,
            .in_block = (record.flags & PYTHON_IN_BLOCK) != 0};
  }

  uint64_t address = 0;
  uint64_t pc = 0;
  absl::string_view exception;  // The type of the one that is being raised.
  uint64_t exception_object = 0;
  bool in_block = false;  // See PYTHON_IN_BLOCK.
};

// The end of a step by an exception, whose type may not be known.
inline StepMark FailedAt(const Moment& at, absl::string_view type) {
  return {.at = at,
          .status = StepStatus::kFailed,
          .failure = type.empty() ? "exception" : absl::StrCat("exception ", ValidUtf8(type, 256))};
}

// The pass that a loop was in while it made a call.
struct CallerPass {
  // How many passes later the other is, at least. Nothing if it is of another run of the loop.
  std::optional<int64_t> PassesUpTo(const CallerPass& later) const {
    if (later.count.instance != count.instance || later.count.most < count.least)
      return std::nullopt;
    return std::max<int64_t>(later.count.least - count.most, 0);
  }
  // Whether a call that is seen in one pass cannot be that which is seen in the other.
  static bool Differ(const std::optional<CallerPass>& one, const std::optional<CallerPass>& other) {
    return one && other && one->loop == other->loop && one->PassesUpTo(*other) != 0;
  }

  ManagedLoop loop;
  PassCount count;
};

// One look at a thread's Python stack, from a sample, a wait or a watchpoint's hit.
struct PythonLook {
  // A frame whose code is a step's.
  struct Step {
    StepCodePtr code;
    size_t index = 0;  // In the stack.
  };

  const PythonStack* stack = nullptr;
  std::vector<Step> steps;  // Outermost first.
  const WatchHit* hit = nullptr;
  Moment at;  // The start, for a wait.

  Moment previous;                  // The end of the look before, or the thread's start.
  bool first_since_attach = false;  // Of a thread that was there before.
  int64_t hits_lost_until_ns = 0;
  int64_t delay_ns = 0;  // How long after its time a stack may have been read.
  // `code` is given for a step's beginning, and for an arrival.
  std::function<void(StepMark mark, const StepCode* code)> emit;

  FramePosition PositionAt(size_t index) const { return stack->PositionAt(index); }
  // The count of the nearest loop among a frame's callers that has one.
  std::optional<CallerPass> PassOfCaller(size_t index) const {
    for (size_t caller = index + 1; caller < stack->frames.size(); ++caller) {
      std::optional<CallerPass> innermost;
      for (const auto& [loop, count] : stack->counts) {
        if (loop.frame == stack->frames[caller].address && count.counter == 0 &&
            (!innermost || loop.head > innermost->loop.head)) {
          innermost = {loop, count};
        }
      }
      if (innermost) return innermost;
    }
    return std::nullopt;
  }
  bool HitOn(const std::optional<Watchpoint>& watchpoint) const {
    return hit != nullptr && watchpoint && hit->address == watchpoint->address;
  }
  // Whether a boundary since the look before would have been a hit.
  bool Watched(const StepCode& code) const {
    return code.watched_since_ns <= previous.time_ns && hits_lost_until_ns < previous.time_ns;
  }
  // For a boundary that lies somewhere between the two looks, put at this share of the way.
  StepMark Midway(const StepCode& code, StepMark::Kind kind, double share = 0.5) const {
    const int64_t length = std::max<int64_t>(at.time_ns - previous.time_ns + 1, 0);
    const auto offset = static_cast<int64_t>(share * static_cast<double>(length));
    const int64_t error = std::max(offset, length - 1 - offset) + delay_ns;
    return {.at = Interpolate(previous, at, previous.time_ns + offset),
            .kind = kind,
            .series = code.series,
            .sampled = true,
            .error_ns = error};
  }
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_
