#ifndef STEPSCOPE_STEPS_NATIVE_CONTROL_FLOW_H_
#define STEPSCOPE_STEPS_NATIVE_CONTROL_FLOW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/arch/instructions.h"

namespace stepscope {

// The ways through one native function. Two samples in it are in different calls if no way leads
// from the first to the second. Immutable.
class ControlFlow {
 public:
  // The instructions of all its parts, in any order.
  ControlFlow(uint64_t entry, std::vector<Instruction> code);

  uint64_t entry() const { return entry_; }
  bool Contains(uint64_t address) const { return IndexOf(address).has_value(); }
  // Whether one call can be at `from` and later at `to` without arriving at `avoided` on the way.
  // An address may be anywhere in its instruction. True if it cannot be told.
  bool MayReach(uint64_t from, uint64_t to, uint64_t avoided = 0) const;

 private:
  std::optional<size_t> IndexOf(uint64_t address) const;
  std::vector<bool> ReachedFrom(size_t start, uint64_t avoided) const;

  uint64_t entry_;
  std::vector<Instruction> code_;  // By address.
  // False for exception handlers and the cases of a switch, whose ways in are not in the code.
  std::vector<bool> reached_from_entry_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_CONTROL_FLOW_H_
