#include <algorithm>

#include "collector/python/bytecode.h"

namespace stepscope {
namespace {

// Generated code can have expressions of any size. People's are shorter than this.
constexpr ptrdiff_t kLongestExpression = 64;

}  // namespace

bool Bytecode::Operation::MayStore(OpcodeRole store, uint32_t name) const {
  if (store == OpcodeRole::kStoreLocal && role == OpcodeRole::kStoreFusedLocal)
    return argument >> 4 == name || (argument & 0xf) == name;
  return role == store && argument == name;
}

// An operator follows its operands, so an expression can be read from its end:
//
//   range(first + 1, n)     LOAD range, LOAD first, CONST 1, ADD, LOAD n, CALL 2
//
// CALL 2 takes the two expressions before it as arguments, and the one before those as its callee.
// An unknown instruction leaves all before it unknown.
// NOLINTNEXTLINE(misc-no-recursion): kLongestExpression bounds it.
Expression Bytecode::TakeExpression(std::vector<Operation>& operations) const {
  using Kind = Expression::Kind;
  if (operations.empty()) return {};
  const Operation last = operations.back();
  operations.pop_back();
  Expression expression{.index = last.argument};
  size_t operands = 0;
  switch (last.role) {
    case OpcodeRole::kLoadConstant:
      return {Kind::kConstant, last.argument};
    case OpcodeRole::kLoadSmallInt:
      return {Kind::kSmallInt, last.argument};
    case OpcodeRole::kLoadLocal:
      return {Kind::kLocal, last.argument};
    case OpcodeRole::kLoadTwoLocals:
      operations.push_back({.role = OpcodeRole::kLoadLocal, .argument = last.argument >> 4});
      return {Kind::kLocal, last.argument & 0xf};
    case OpcodeRole::kLoadOther:
      return {};
    case OpcodeRole::kLoadGlobal:
    case OpcodeRole::kLoadName:
      return {Kind::kGlobal, NameOf(last)};
    case OpcodeRole::kLoadAttribute:
    case OpcodeRole::kLoadMethod:
      expression = {Kind::kAttribute, NameOf(last)};
      operands = 1;
      break;
    case OpcodeRole::kAdd:
    case OpcodeRole::kBinaryOperation:
      if (last.role == OpcodeRole::kAdd || last.argument == kOperatorAdd)
        expression.kind = Kind::kSum;
      operands = 2;
      break;
    case OpcodeRole::kCallWithKeywords:
      TakeExpression(operations);  // Their names.
      [[fallthrough]];
    case OpcodeRole::kCall:
      expression.kind = Kind::kCall;
      operands = std::min<size_t>(last.argument, kLongestExpression) + 1;
      break;
    case OpcodeRole::kOtherBinaryOperation:
      operands = 2;
      break;
    default:
      operations.clear();
      return {};
  }
  expression.operands.resize(operands);
  while (operands > 0) expression.operands[--operands] = TakeExpression(operations);
  return expression;
}

// It goes no further back than the last place that a jump leads to, as in `1 if resumed else 0`.
std::vector<Bytecode::Operation> Bytecode::OperationsBefore(const Operation& end) const {
  const ptrdiff_t count = std::min(&end - operations_.data(), kLongestExpression);
  const std::span before(&end - count, &end);
  int32_t from = 0;
  for (const Operation& jump : before) {
    if (jump.skips_to && *jump.skips_to <= end.unit) from = std::max(from, *jump.skips_to);
  }
  std::vector<Operation> operations;
  std::ranges::copy_if(before, std::back_inserter(operations), [&](const Operation& operation) {
    return operation.unit >= from && operation.role != OpcodeRole::kNothing &&
           operation.role != OpcodeRole::kPrepareCall;
  });
  return operations;
}

Expression Bytecode::IterableOf(const Loop& loop) const {
  const Operation* head = Covering(loop.head);
  if (head == nullptr || head == operations_.data()) return {};
  std::vector<Operation> operations = OperationsBefore(head[-1]);  // GET_ITER.
  return TakeExpression(operations);
}

std::optional<Bytecode::Assignment> Bytecode::AssignmentBefore(const Loop& loop,
                                                               const Increment& increment) const {
  const Operation* store = nullptr;
  for (const Operation& operation : operations_) {
    if (operation.unit < loop.start && operation.MayStore(increment.store, increment.name))
      store = &operation;
  }
  if (store == nullptr) return std::nullopt;
  Assignment assignment;
  if (store->role != increment.store) return assignment;
  for (const Operation& jump : operations_) {
    if (jump.unit < store->unit && jump.skips_to > store->unit && jump.skips_to <= loop.head)
      return assignment;
    if (jump.unit > loop.back_jump && jump.loops_to > store->unit && jump.loops_to < loop.start)
      assignment.is_in_each_run = false;
  }
  std::vector<Operation> operations = OperationsBefore(*store);
  if (store->role == OpcodeRole::kStoreAttribute) TakeExpression(operations);  // Its owner.
  assignment.value = TakeExpression(operations);
  return assignment;
}

bool Bytecode::Stores(const Loop& loop, const Expression& variable) const {
  using Kind = Expression::Kind;
  const OpcodeRole role = variable.kind == Kind::kLocal       ? OpcodeRole::kStoreLocal
                          : variable.kind == Kind::kAttribute ? OpcodeRole::kStoreAttribute
                                                              : OpcodeRole::kStoreGlobal;
  return std::ranges::any_of(operations_, [&](const Operation& store) {
    return store.unit >= loop.start && store.unit <= loop.back_jump &&
           store.MayStore(role, variable.index);
  });
}

bool Bytecode::CallsUnchangedName(const Loop& loop, int32_t unit) const {
  using Kind = Expression::Kind;
  const Operation* call = Covering(unit);
  if (call == nullptr) return false;
  std::vector<Operation> operations = OperationsBefore(*call);
  operations.push_back(*call);
  const Expression expression = TakeExpression(operations);
  if (expression.kind != Kind::kCall) return false;
  const Expression* name = &expression.operands.front();
  while (name->kind == Kind::kAttribute && !Stores(loop, *name)) name = &name->operands.front();
  return (name->kind == Kind::kLocal || name->kind == Kind::kGlobal) && !Stores(loop, *name);
}

}  // namespace stepscope
