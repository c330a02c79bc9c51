#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "model/event.h"
#include "steps/python/step_code.h"

namespace stepscope {

struct WatchHit {
  uint64_t address = 0;
  uint64_t pc = 0;
  absl::string_view exception;  // The type of the one that is being raised.
  uint64_t exception_object = 0;
  bool in_block = false;  // See PYTHON_IN_BLOCK.
};

// A frame and the instruction that it is at. All zero for no frame.
struct FramePosition {
  uint64_t address = 0;
  int32_t unit = 0;
  bool operator==(const FramePosition&) const = default;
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
  // `code` is given for a step's beginning.
  std::function<void(StepMark mark, const StepCode* code)> emit;

  FramePosition PositionAt(size_t index) const {
    if (index >= stack->frames.size()) return {};
    return {stack->frames[index].address, stack->frames[index].unit};
  }
  bool HitOn(const std::optional<Watchpoint>& watchpoint) const {
    return hit != nullptr && watchpoint && hit->address == watchpoint->address;
  }
  // Whether a boundary since the look before would have been a hit.
  bool Watched(const StepCode& code) const {
    return code.watched_since_ns <= previous.time_ns && hits_lost_until_ns < previous.time_ns;
  }
  // For a boundary that lies somewhere between the two looks.
  StepMark Midway(const StepCode& code, StepMark::Kind kind) const {
    const int64_t error = std::max<int64_t>(at.time_ns - previous.time_ns + 1, 0) / 2;
    return {.at = Interpolate(previous, at, previous.time_ns + error),
            .kind = kind,
            .series = code.series,
            .sampled = true,
            .error_ns = error};
  }
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_LOOK_H_
