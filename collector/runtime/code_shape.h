#ifndef STEPSCOPE_COLLECTOR_RUNTIME_CODE_SHAPE_H_
#define STEPSCOPE_COLLECTOR_RUNTIME_CODE_SHAPE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace stepscope {

// A position is an address in a module, or a unit of bytecode.
struct CodeLoop {
  bool Contains(uint64_t position) const;
  bool IsFetchingAt(uint64_t position) const { return position >= head && position < fetch_end; }

  uint64_t head = 0;       // Each pass begins here.
  uint64_t back_jump = 0;  // One of those that lead there.
  uint64_t fetch_end = 0;  // If a pass begins by fetching an item, that lasts up to here.
  // Its head is reached once more than there are passes, to find that the loop is over.
  bool tests_first = false;
  int32_t line = 0;  // What --loop takes for a loop in managed code. Zero if there is none.
  std::vector<std::pair<uint64_t, uint64_t>> ranges;  // Ascending.
  size_t size = 0;                                    // In instructions.
};

// One function's loops, and the order in which a pass goes through its code. Used by one thread.
class CodeShape {
 public:
  struct Instruction {
    uint64_t position;
    uint32_t order;
  };

  CodeShape() = default;
  // By position.
  explicit CodeShape(std::vector<Instruction> instructions)
      : instructions_(std::move(instructions)) {}

  // `members` has an entry for each instruction.
  void AddLoop(CodeLoop loop, const std::vector<bool>& members);

  // An outer loop comes before those in it.
  const std::vector<CodeLoop>& loops() const { return loops_; }
  // Getting to a lower order takes a jump back, or a new call.
  uint32_t OrderOf(uint64_t position) const;

 private:
  // A caller is nearly always at the same call as in the stack before.
  mutable Instruction latest_{UINT64_MAX, 0};
  std::vector<Instruction> instructions_;
  std::vector<CodeLoop> loops_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_RUNTIME_CODE_SHAPE_H_
