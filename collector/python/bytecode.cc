#include "collector/python/bytecode.h"

#include <algorithm>
#include <map>

namespace stepscope {
namespace {

// Six bits a byte, the highest first.
int32_t TakeVarint(std::span<const uint8_t>& bytes) {
  uint32_t value = 0;
  for (bool more = true; more && !bytes.empty(); bytes = bytes.subspan(1)) {
    value = value << 6 | (bytes[0] & 0x3f);
    more = (bytes[0] & 0x40) != 0;
  }
  return static_cast<int32_t>(value & INT32_MAX / 2);
}

}  // namespace

Bytecode::Bytecode(int minor, std::span<const uint8_t> code, std::span<const uint8_t> handlers)
    : minor_(minor) {
  const Opcodes& opcodes = OpcodesFor(minor);
  Operation operation;
  uint32_t argument = 0;
  for (size_t unit = 0; 2 * unit + 1 < code.size();) {
    const uint8_t opcode = code[2 * unit];
    argument = argument << 8 | code[2 * unit + 1];
    unit += 1 + opcodes.CacheUnits(opcode);
    operation.role = opcodes.RoleOf(opcode);
    if (operation.role == OpcodeRole::kExtendedArgument) continue;
    operation.end = static_cast<int32_t>(unit);
    int64_t target = -1;
    operation.opcode = opcode;
    operation.argument = argument;
    const bool rejoins =
        !operations_.empty() && operations_.back().role == OpcodeRole::kCleanUpThrow;
    if ((operation.role == OpcodeRole::kBackwardJump && !rejoins) ||
        operation.role == OpcodeRole::kBackwardBranch) {
      target = int64_t{operation.end} - argument;
    }
    if (operation.role == OpcodeRole::kAbsoluteJump) target = argument / (minor == 9 ? 2 : 1);
    if (target >= 0 && target <= operation.unit) operation.loops_to = target;
    if (operation.role == OpcodeRole::kForwardBranch || operation.role == OpcodeRole::kForwardJump)
      target = int64_t{operation.end} + argument / (minor == 9 ? 2 : 1);
    if (target > operation.unit) operation.skips_to = std::min<int64_t>(target, INT32_MAX);
    operations_.push_back(operation);
    operation = {.unit = operation.end};
    argument = 0;
  }
  while (!handlers.empty()) {
    const int32_t start = TakeVarint(handlers);
    handled_.push_back({start, start + TakeVarint(handlers)});
    const int32_t handler = TakeVarint(handlers);
    if (minor >= 12) first_moved_unit_ = std::min(first_moved_unit_, handler);
    TakeVarint(handlers);  // The depth of the value stack.
  }
}

const Bytecode::Operation* Bytecode::Covering(int32_t unit) const {
  const auto found = std::ranges::upper_bound(operations_, unit, {}, &Operation::end);
  return unit < 0 || found == operations_.end() ? nullptr : &*found;
}

bool Bytecode::IsComprehension(int32_t head) const {
  if (minor_ < 12) return false;  // They are functions of their own.
  // Its body ends in an append. With several for clauses, only the loops' own ends follow that.
  const int32_t units_of_loop_end = minor_ == 12 ? 1 : 2;
  int32_t reach = -1;
  for (const Operation& operation : operations_) {
    if (operation.role == OpcodeRole::kAppend) reach = operation.end;
    if (!operation.loops_to || operation.unit > reach) continue;
    if (operation.loops_to == head) return true;
    reach = operation.end + units_of_loop_end;
  }
  return false;
}

// The compiler gives a loop one of three shapes:
//
//   for; while in 3.9 and 3.14      the jump back lands on the header's line
//   while in 3.10 to 3.13           the test is repeated at the bottom, and jumps to the body
//   while True in 3.10 to 3.13      a NOP, and then the body
std::optional<int32_t> Bytecode::LoopOf(const LineTable& lines, int32_t line, int32_t first) const {
  std::optional<int32_t> best;
  for (const Operation& jump : operations_) {
    if (!jump.loops_to || *jump.loops_to < first || jump.loops_to <= best) continue;
    const int32_t head = *jump.loops_to;
    const Operation* before = Covering(head - 1);
    const bool after_header = before != nullptr && lines.LineAt(before->unit) == line;
    const bool after_test =
        after_header && lines.LineAt(jump.unit) == line &&
        (before->role == OpcodeRole::kForwardBranch || before->role == OpcodeRole::kAbsoluteJump);
    const bool after_nothing = minor_ < 14 && after_header && before->unit == first &&
                               before->role == OpcodeRole::kNothing;
    if ((lines.LineAt(head) == line || after_test || after_nothing) && !IsComprehension(head)) {
      best = head;
    }
  }
  return best;
}

// A `finally` is compiled once for each way into it, and a short `return` for each branch before
// it. Specialising changes opcodes, but neither arguments nor lengths.
bool Bytecode::IsCopy(const LineTable& lines, size_t original, size_t other) const {
  const int32_t line = lines.LineAt(operations_[original].unit);
  const auto on_line = [&](size_t index) {
    return index < operations_.size() && lines.LineAt(operations_[index].unit) == line;
  };
  const auto alike = [&](size_t offset) {
    const Operation& a = operations_[original + offset];
    const Operation& b = operations_[other + offset];
    return minor_ < 11
               ? a.opcode == b.opcode && a.argument == b.argument
               : a.argument == b.argument && a.role == b.role && a.end - a.unit == b.end - b.unit;
  };
  const OpcodeRole before = operations_[other - 1].role;
  const bool begins_block =
      !on_line(other - 1) || before == OpcodeRole::kReturn || before == OpcodeRole::kBackwardJump;
  if (!on_line(other) || !begins_block || !alike(0)) return false;
  if (on_line(original + 1)) return on_line(other + 1) && alike(1);
  return !on_line(other + 1) && operations_[original].opcode == operations_[other].opcode;
}

std::vector<int32_t> Bytecode::ArrivalsAt(const LineTable& lines, int32_t line) const {
  const auto line_of = [&](const Operation& operation) { return lines.LineAt(operation.unit); };
  const auto first = std::ranges::find(operations_, line, line_of);
  if (first == operations_.end()) {
    // In 3.9 "while True" has no instruction.
    const auto body = std::ranges::find(operations_, line + 1, line_of);
    const bool is_loop = minor_ == 9 && body != operations_.end() &&
                         std::ranges::count(operations_, body->unit, &Operation::loops_to) > 0;
    return is_loop ? std::vector{body->unit} : std::vector<int32_t>();
  }
  const std::optional<int32_t> head = LoopOf(lines, line, first->unit);
  if (head && *head != first->unit) return {*head};
  std::vector<int32_t> sites = {first->unit};
  const size_t original = first - operations_.begin();
  for (size_t other = original + 1; other < operations_.size(); ++other) {
    if (IsCopy(lines, original, other)) sites.push_back(operations_[other].unit);
  }
  return sites;
}

std::vector<int32_t> Bytecode::Returns() const {
  std::vector<int32_t> units;
  for (const Operation& operation : operations_) {
    if (operation.role == OpcodeRole::kReturn) units.push_back(operation.unit);
  }
  return units;
}

int32_t Bytecode::FirstResume() const {
  const auto found = std::ranges::find(operations_, OpcodeRole::kResume, &Operation::role);
  return found == operations_.end() ? 0 : found->unit;
}

std::vector<Bytecode::Loop> Bytecode::Loops() const {
  // The wait of an `await` is a loop of three or four instructions.
  constexpr ptrdiff_t kLongestAwait = 4;
  std::vector<Loop> loops;
  for (const Operation& jump : operations_) {
    const int32_t head = jump.loops_to.value_or(-1);
    const Operation* first = Covering(head);
    const bool leaves_handler = jump.unit >= first_moved_unit_ && head < first_moved_unit_;
    if (first == nullptr || leaves_handler ||
        (&jump - first <= kLongestAwait && (&jump - 1)->role == OpcodeRole::kResume)) {
      continue;
    }
    // A `continue` makes a second jump, to the same head or to the first copy of the test.
    Loop loop{head, head, jump.unit};
    std::erase_if(loops, [&](const Loop& earlier) {
      const bool is_same = earlier.start <= head && head <= earlier.back_jump;
      if (is_same)
        loop = {std::min(loop.start, earlier.start), std::max(loop.head, earlier.head), jump.unit};
      return is_same;
    });
    loops.push_back(loop);
  }
  return loops;
}

std::vector<std::pair<int32_t, int32_t>> Bytecode::UnitsInSourceOrder(
    const LineTable& lines) const {
  std::vector<std::pair<int32_t, int32_t>> units;
  std::map<int32_t, int32_t> first_of_line;
  for (const Operation& operation : operations_) {
    const int32_t line = lines.LineAt(operation.unit);
    int32_t stands_for = operation.unit;
    if (operation.unit < first_moved_unit_) {
      first_of_line.try_emplace(line, operation.unit);
    } else if (const auto after = first_of_line.upper_bound(line); after != first_of_line.begin()) {
      stands_for = std::prev(after)->second;
    }
    units.emplace_back(operation.unit, stands_for);
  }
  return units;
}

bool Bytecode::HasHandlerAt(int32_t unit) const {
  return std::ranges::any_of(
      handled_, [unit](const Range& range) { return unit >= range.start && unit < range.end; });
}

bool Bytecode::MayFollow(int32_t current, int32_t next) const {
  const Operation* operation = Covering(current);
  if (minor_ != 11 || operation == nullptr) return true;
  if (operation->role == OpcodeRole::kResume) return next == operation->end;
  if (operation->role != OpcodeRole::kBackwardJump || next == operation->loops_to) return true;
  // A `continue` lands on a NOP, which may fetch what follows before it has noted itself.
  const Operation* target = Covering(operation->loops_to.value_or(-1));
  return target != nullptr && target->role == OpcodeRole::kNothing && next == target->end;
}

bool Bytecode::CameBy(int32_t site, int32_t from, int32_t to) const {
  if (to >= from) return site > from && site <= to;
  std::optional<Range> innermost;
  for (const Operation& jump : operations_) {
    if (!jump.loops_to || *jump.loops_to > to || jump.end <= from) continue;
    if (!innermost || *jump.loops_to >= innermost->start) innermost = {*jump.loops_to, jump.end};
  }
  if (!innermost) return site <= to;
  return (site >= innermost->start && site <= to) || (site > from && site < innermost->end);
}

}  // namespace stepscope
