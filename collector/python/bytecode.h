#ifndef STEPSCOPE_COLLECTOR_PYTHON_BYTECODE_H_
#define STEPSCOPE_COLLECTOR_PYTHON_BYTECODE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "collector/python/expression.h"
#include "collector/python/line_table.h"
#include "collector/python/opcodes.h"

namespace stepscope {

// The loops, returns and handlers of one code object. Places are given in code units. Pure, and
// accepts any bytes.
class Bytecode {
 public:
  // `code` may be specialised. `handlers` is co_exceptiontable, from 3.11.
  Bytecode(int minor, std::span<const uint8_t> code, std::span<const uint8_t> handlers);

  // The instructions of which one runs for each arrival at a line; there are several if the
  // compiler has copied it. For the header of a loop, that is once an iteration.
  std::vector<int32_t> ArrivalsAt(const LineTable& lines, int32_t line) const;
  std::vector<int32_t> Returns() const;
  // From 3.11: the instruction at which the body begins, after the frame has been set up.
  int32_t FirstResume() const;

  struct Loop {
    int32_t start = 0;
    int32_t head = 0;  // Past `start` where a `while` has a copy of its test at the bottom.
    int32_t back_jump = 0;
  };
  std::vector<Loop> Loops() const;

  // The rest of this group is defined in bytecode_loops.cc.
  // Where the FOR_ITER at a loop's head ends. Nothing for a `while`.
  std::optional<int32_t> FetchEnd(const Loop& loop) const;
  // Whether its head is a `while` loop's only test.
  bool IsTestAt(const LineTable& lines, int32_t unit, int32_t header_line) const;
  bool RunsOnceInEachPass(const Loop& loop, int32_t unit) const;
  bool YieldsOnceInEachPass(const Loop& loop) const;
  bool MayAwaitIn(const Loop& loop) const;
  // The units that a frame is at while it passes through an `await` or a `yield from`, in order.
  std::vector<int32_t> UnitsOfAwaits() const;

  // A statement such as `step += 1` that each pass runs once.
  struct Increment {
    OpcodeRole store = OpcodeRole::kStoreLocal;
    uint32_t name = 0;                 // A slot, or an index in co_names.
    std::optional<uint32_t> constant;  // Its index in co_consts. Without one, the amount is 1.
    int32_t unit = 0;                  // Of the store.
    int sign = 1;
  };
  std::vector<Increment> Increments(const Loop& loop) const;

  // The first globals that are loaded from `unit` on, each with the attributes that are then taken
  // of it, as indexes in co_names.
  std::vector<std::vector<uint32_t>> LeadingNames(int32_t unit) const;

  // This group is defined in bytecode_expressions.cc.
  Expression IterableOf(const Loop& loop) const;
  struct Assignment {
    Expression value;
    bool is_in_each_run = true;  // No loop around this one leaves it out.
  };
  // The last one to the variable before the loop. Its value is unknown if a branch can pass over
  // it.
  std::optional<Assignment> AssignmentBefore(const Loop& loop, const Increment& increment) const;
  // Whether the loop's own code may assign to a local, a global or an attribute of that name.
  bool Stores(const Loop& loop, const Expression& variable) const;
  // Whether `unit` is a call such as `step(x)` or `self.model.step(x)`, and the loop's own code
  // assigns to no part of that name.
  bool CallsUnchangedName(const Loop& loop, int32_t unit) const;

  // Each instruction, and the one whose place in the source it shares. From 3.12 handlers are moved
  // to the end, and these stand for the code that they guard. All others stand for themselves.
  std::vector<std::pair<int32_t, int32_t>> UnitsInSourceOrder(const LineTable& lines) const;
  // From 3.11: whether an exception raised here goes to a handler in this code.
  bool HasHandlerAt(int32_t unit) const;

  // Whether `next` can be the instruction after `current`. False only for those instructions during
  // which 3.11 reads through a whole code object.
  bool MayFollow(int32_t current, int32_t next) const;
  // Whether a frame seen at `from` and later at `to` has come by `site`, if it took no branch
  // around it. Going back outside any loop is a new call, which comes by unit -1.
  bool CameBy(int32_t site, int32_t from, int32_t to) const;

 private:
  struct Operation {
    // A fused instruction names two locals, and may only load the second.
    bool MayStore(OpcodeRole store, uint32_t name) const;

    int32_t unit = 0;  // Of its first prefix, if it has any.
    int32_t end = 0;
    OpcodeRole role = OpcodeRole::kOther;
    std::optional<int32_t> loops_to;
    std::optional<int32_t> skips_to;  // For a jump ahead, other than a loop's exit.
    uint8_t opcode = 0;
    uint32_t argument = 0;
  };
  struct Range {
    int32_t start;
    int32_t end;
  };

  const Operation* Covering(int32_t unit) const;
  uint32_t NameOf(const Operation& operation) const;
  std::vector<Operation> OperationsBefore(const Operation& end) const;
  Expression TakeExpression(std::vector<Operation>& operations) const;
  bool IsComprehension(int32_t head) const;
  bool IsCopy(const LineTable& lines, size_t original, size_t other) const;
  std::optional<int32_t> LoopOf(const LineTable& lines, int32_t line, int32_t first) const;

  int minor_;
  std::vector<Operation> operations_;
  std::vector<Range> handled_;
  int32_t first_moved_unit_ = INT32_MAX;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_BYTECODE_H_
