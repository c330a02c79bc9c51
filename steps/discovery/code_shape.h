#ifndef STEPSCOPE_STEPS_DISCOVERY_CODE_SHAPE_H_
#define STEPSCOPE_STEPS_DISCOVERY_CODE_SHAPE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "collector/arch/instructions.h"
#include "collector/python/bytecode.h"
#include "collector/python/line_table.h"

namespace stepscope {

// A position is an address in a module, or a unit of bytecode.
struct CodeLoop {
  bool Contains(uint64_t position) const;

  uint64_t head = 0;                                  // Each pass begins here.
  uint64_t back_jump = 0;                             // One of those that lead there.
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Ascending.
  size_t size = 0;                                    // In instructions.
};

// One function's loops, and the order in which a pass goes through its code. Immutable.
class CodeShape {
 public:
  // `code` has the instructions of all the function's parts.
  static CodeShape OfMachineCode(uint64_t entry, std::vector<Instruction> code);
  static CodeShape OfBytecode(const Bytecode& bytecode, const LineTable& lines);

  // An outer loop comes before those in it.
  const std::vector<CodeLoop>& loops() const { return loops_; }

  // Whether getting from the one to the other takes a jump back, or a new call.
  bool GoesBack(uint64_t from, uint64_t to) const { return OrderOf(to) < OrderOf(from); }

 private:
  struct Spot {
    uint64_t position;
    uint32_t order;
  };

  // `members` has an entry for each spot.
  void AddLoop(uint64_t head, uint64_t back_jump, const std::vector<bool>& members);
  void SortLoops();
  uint32_t OrderOf(uint64_t position) const;

  std::vector<Spot> spots_;  // By position.
  std::vector<CodeLoop> loops_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_CODE_SHAPE_H_
