#include <algorithm>

#include "collector/python/bytecode.h"

namespace stepscope {
namespace {

// A pass's first two or three statements.
constexpr ptrdiff_t kLeadingOperations = 32;

bool IsStore(OpcodeRole role) {
  return role == OpcodeRole::kStoreLocal || role == OpcodeRole::kStoreGlobal ||
         role == OpcodeRole::kStoreAttribute;
}

}  // namespace

std::optional<int32_t> Bytecode::FetchEnd(const Loop& loop) const {
  const Operation* head = Covering(loop.head);
  if (head == nullptr || head->role != OpcodeRole::kFetch) return std::nullopt;
  return head->end;
}

bool Bytecode::IsTestAt(const LineTable& lines, int32_t unit, int32_t header_line) const {
  const Operation* head = Covering(unit);
  if (head == nullptr || head->role == OpcodeRole::kNothing) return false;
  // In 3.9 `while True:` has no code, so its first statement is taken for its header.
  for (const Operation& operation : std::span(head, &operations_.back() + 1)) {
    if (lines.LineAt(operation.unit) != header_line) return false;
    if (operation.skips_to) return true;
  }
  return false;
}

// It is not in a loop within, and no jump passes over it or comes round before it.
bool Bytecode::RunsOnceInEachPass(const Loop& loop, int32_t unit) const {
  return std::ranges::none_of(operations_, [&](const Operation& jump) {
    if (jump.unit < loop.head || jump.unit > loop.back_jump) return false;
    if (jump.skips_to)
      return jump.unit < unit && *jump.skips_to > unit && *jump.skips_to <= loop.back_jump;
    if (!jump.loops_to || *jump.loops_to < loop.start) return false;
    return *jump.loops_to <= loop.head ? jump.unit < unit
                                       : *jump.loops_to <= unit && unit < jump.unit;
  });
}

bool Bytecode::YieldsOnceInEachPass(const Loop& loop) const {
  std::vector<int32_t> yields;
  for (const Operation& operation : operations_) {
    if (operation.role == OpcodeRole::kYield && operation.unit >= loop.start &&
        operation.unit <= loop.back_jump) {
      yields.push_back(operation.unit);
    }
  }
  return yields.size() == 1 && RunsOnceInEachPass(loop, yields[0]);
}

bool Bytecode::MayAwaitIn(const Loop& loop) const {
  return std::ranges::any_of(operations_, [&](const Operation& operation) {
    return (minor_ < 11 ? operation.opcode == kYieldFrom : operation.role == OpcodeRole::kYield) &&
           operation.unit >= loop.start && operation.unit <= loop.back_jump;
  });
}

// Up to 3.10 a frame steps back from YIELD_FROM by one instruction as it suspends. From 3.11 an
// await is SEND, YIELD_VALUE, RESUME and a jump back.
std::vector<int32_t> Bytecode::UnitsOfAwaits() const {
  std::vector<int32_t> units;
  const auto add = [&](const Operation& first, const Operation& last) {
    for (int32_t unit = first.unit; unit < last.end; ++unit) units.push_back(unit);
  };
  for (size_t i = 2; i + 1 < operations_.size(); ++i) {
    const Operation& one = operations_[i];
    if (minor_ < 11 && one.opcode == kYieldFrom) add(operations_[i - 1], one);
    if (one.role == OpcodeRole::kResume && (one.argument & kResumesDelegation) != 0)
      add(operations_[i - 2], operations_[i + 1]);
  }
  return units;
}

// Low bits of a load's argument say other things, in the later versions.
uint32_t Bytecode::NameOf(const Operation& operation) const {
  const bool is_shifted = (operation.role == OpcodeRole::kLoadGlobal && minor_ >= 11) ||
                          (operation.role == OpcodeRole::kLoadAttribute && minor_ >= 12);
  return operation.argument >> (is_shifted ? 1 : 0);
}

std::vector<Bytecode::Increment> Bytecode::Increments(const Loop& loop) const {
  const auto is_inside = [&](const Operation& operation) {
    return operation.unit >= loop.start && operation.unit <= loop.back_jump;
  };
  std::vector<Increment> increments;
  // Each candidate costs a pass over the code, which may be generated and huge.
  constexpr int kMaxCandidates = 16;
  int candidates = 0;
  for (size_t i = 4; i < operations_.size() && candidates < kMaxCandidates; ++i) {
    const Operation& store = operations_[i];
    if (!IsStore(store.role) || !is_inside(store)) continue;
    // A load, the amount, the operator, a swap for an attribute, and the store.
    const Operation* change = &store - (store.role == OpcodeRole::kStoreAttribute ? 2 : 1);
    const Operation& amount = change[-1];
    const auto is = [&](OpcodeRole role, uint32_t argument) {
      return change->role == role ||
             (change->role == OpcodeRole::kBinaryOperation && change->argument == argument);
    };
    const bool falls = is(OpcodeRole::kSubtractInPlace, kOperatorSubtractInPlace);
    const bool rises = is(OpcodeRole::kAddInPlace, kOperatorAddInPlace) ||
                       (is(OpcodeRole::kAdd, kOperatorAdd) && NameOf(change[-2]) == store.argument);
    const bool is_constant = amount.role == OpcodeRole::kLoadConstant;
    const bool is_one = amount.role == OpcodeRole::kLoadSmallInt && amount.argument == 1;
    const auto stores_too = [&](const Operation& other) {
      return &other != &store && other.role == store.role && other.argument == store.argument &&
             is_inside(other);
    };
    if (!(rises || falls) || !(is_constant || is_one)) continue;
    ++candidates;
    if (!RunsOnceInEachPass(loop, store.unit) || std::ranges::any_of(operations_, stores_too))
      continue;
    increments.push_back({store.role, store.argument,
                          is_constant ? std::optional(amount.argument) : std::nullopt, store.unit,
                          falls ? -1 : 1});
  }
  return increments;
}

std::vector<std::vector<uint32_t>> Bytecode::LeadingNames(int32_t unit) const {
  std::vector<std::vector<uint32_t>> names;
  const Operation* first = Covering(unit);
  if (first == nullptr) return names;
  const ptrdiff_t count = std::min(kLeadingOperations, &operations_.back() + 1 - first);
  bool goes_on = false;
  for (const Operation& operation : std::span(first, count)) {
    const OpcodeRole role = operation.role;
    if (role == OpcodeRole::kLoadGlobal || role == OpcodeRole::kLoadName) {
      names.emplace_back();
      goes_on = true;
    } else {
      goes_on &= role == OpcodeRole::kLoadAttribute || role == OpcodeRole::kLoadMethod;
    }
    if (goes_on) names.back().push_back(NameOf(operation));
  }
  return names;
}

}  // namespace stepscope
