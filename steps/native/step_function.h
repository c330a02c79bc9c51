#ifndef STEPSCOPE_STEPS_NATIVE_STEP_FUNCTION_H_
#define STEPSCOPE_STEPS_NATIVE_STEP_FUNCTION_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "steps/native/control_flow.h"

namespace stepscope {

// One compiled function whose calls are steps. Addresses are those of its module.
struct StepFunction {
  uint32_t series = 0;
  uint64_t module_id = 0;
  uint64_t entry = 0;
  uint64_t entry_probe = 0;  // At the entry, or just past instructions there that take no probe.
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Its code, with any cold parts.
  std::vector<uint64_t> returns;                      // Its return instructions.
  std::shared_ptr<const ControlFlow> flow;            // For a line, that of the function around it.
  bool is_line = false;
  bool is_loop = false;         // A call is an arrival of a loop, and its end is of no interest.
  bool may_jump_out = false;    // It can end in another function, unseen by `returns`.
  bool jumps_to_entry = false;  // Passing its first instruction need not be a call.
  bool is_part = false;         // Split off by the compiler; the main part may lead here.

  bool Contains(uint64_t address) const {
    return std::ranges::any_of(ranges, [=](const auto& range) {
      return address >= range.first && address < range.second;
    });
  }
};
using StepFunctionPtr = std::shared_ptr<const StepFunction>;

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_STEP_FUNCTION_H_
