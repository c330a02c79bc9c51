#include "collector/python/counter_start.h"

#include <string>

namespace stepscope {
namespace {

// Calls that make an iterator which counts. With fewer arguments, it starts at zero.
struct StartArgument {
  const char* type;
  const char* callee;
  size_t position;
  size_t fewest_arguments;
};
constexpr StartArgument kStartArguments[] = {
    {"range_iterator", "range", 0, 2},
    {"enumerate", "enumerate", 1, 2},
    {"itertools.count", "count", 0, 1},
    {"itertools.islice", "islice", 1, 3},
};

std::string NameIn(ObjectReader& reader, const RunningLoop& loop, const Expression& named) {
  const bool is_local = named.kind == Expression::Kind::kLocal;
  const python_layout& layout = reader.layout();
  const std::vector<uint64_t> names = reader.TupleItems(reader.memory().Word(
      loop.code->address + (is_local ? layout.code_local_names : layout.code_names)));
  return named.index < names.size() ? reader.Text(names[named.index]) : "";
}

// Empty if it is no call, or the callee could not be read.
std::string CalleeOf(ObjectReader& reader, const RunningLoop& loop, const Expression& call) {
  if (call.kind != Expression::Kind::kCall || call.operands[0].kind == Expression::Kind::kOther)
    return "";
  const Expression& callee = call.operands[0];
  const bool is_named =
      callee.kind == Expression::Kind::kGlobal || callee.kind == Expression::Kind::kAttribute;
  return is_named ? NameIn(reader, loop, callee) : "?";
}

std::optional<Variable> UnchangedVariable(ObjectReader& reader, const RunningLoop& loop,
                                          const Expression& named) {
  const bool is_local = named.kind == Expression::Kind::kLocal;
  if ((!is_local && named.kind != Expression::Kind::kGlobal) ||
      loop.bytecode->Stores(loop.loop, named)) {
    return std::nullopt;
  }
  const std::string name = NameIn(reader, loop, named);
  for (Variable& variable :
       is_local ? Locals(reader, *loop.code, loop.frame) : Globals(reader, loop.frame)) {
    if (variable.name == name) return std::move(variable);
  }
  return std::nullopt;
}

std::optional<Counter::Start> StartIn(ObjectReader& reader, Variable variable) {
  if (reader.TypeName(variable.object) != "int") return std::nullopt;
  const uint64_t type = reader.memory().Word(variable.object + reader.layout().object_type);
  return Counter::Start{.variable = std::move(variable), .type = type};
}

std::optional<int64_t> ConstantOf(ObjectReader& reader, const RunningLoop& loop,
                                  const Expression& value) {
  if (value.kind == Expression::Kind::kSmallInt) return value.index;
  if (value.kind != Expression::Kind::kConstant) return std::nullopt;
  const std::vector<uint64_t> constants = reader.TupleItems(loop.code->constants);
  return value.index < constants.size() ? IntAt(reader, constants[value.index]) : std::nullopt;
}

}  // namespace

std::optional<Counter::Start> StartFrom(ObjectReader& reader, const RunningLoop& loop,
                                        const Expression& value) {
  if (const std::optional<int64_t> constant = ConstantOf(reader, loop, value))
    return Counter::Start{.offset = *constant};
  const bool is_sum = value.kind == Expression::Kind::kSum;
  const std::optional<int64_t> offset = is_sum ? ConstantOf(reader, loop, value.operands[1]) : 0;
  std::optional<Variable> variable =
      UnchangedVariable(reader, loop, is_sum ? value.operands[0] : value);
  if (!offset || !variable) return std::nullopt;
  std::optional<Counter::Start> start = StartIn(reader, *std::move(variable));
  if (start) start->offset = *offset;
  return start;
}

std::optional<Counter::Start> StartOfIterator(ObjectReader& reader, const RunningLoop& loop,
                                              uint64_t counting, bool is_wrapped) {
  const Expression whole = loop.bytecode->IterableOf(loop.loop);
  const Expression* iterable = &whole;
  std::string callee = CalleeOf(reader, loop, *iterable);
  while ((callee == "zip" && iterable->operands.size() > 1) ||
         (callee == "map" && iterable->operands.size() > 2)) {
    iterable = &iterable->operands[callee == "zip" ? 1 : 2];
    callee = CalleeOf(reader, loop, *iterable);
  }
  const std::string type = reader.TypeName(counting);
  if (iterable->kind != Expression::Kind::kCall) {
    // A range that has a name, as the one in tqdm's own loop has, still knows its start.
    const std::optional<Variable> range = UnchangedVariable(reader, loop, *iterable);
    if (type != "range_iterator" || !range || reader.TypeName(range->object) != "range")
      return std::nullopt;
    const Variable start{.object = reader.Field(range->object, 0),
                         .hops = {reader.OffsetOfField(0)}};
    return StartIn(reader, start.Within(*range));
  }
  const std::span arguments = std::span(iterable->operands).subspan(1);
  for (const StartArgument& known : kStartArguments) {
    // Behind an argument that could not be read, the iterator's type says what was called.
    if (type != known.type || (callee != known.callee && (is_wrapped || !callee.empty()))) continue;
    // Any function may return a range's iterator, whatever its own arguments.
    if (callee.empty() && type == "range_iterator") break;
    if (arguments.size() < known.fewest_arguments) return Counter::Start();
    return StartFrom(reader, loop, arguments[known.position]);
  }
  return std::nullopt;
}

}  // namespace stepscope
