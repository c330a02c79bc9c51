#include "collector/python/landmarks.h"

#include <algorithm>

#include "collector/python/variables.h"

namespace stepscope {
namespace {

// The modules that the interpreter loads as it starts come first in sys.modules.
constexpr size_t kStartUpModules = 64;
constexpr size_t kMaxBuiltins = 4;
constexpr int kMaxCallDepth = 2;

// Its entry in a method table has the name, and then the function.
uint64_t CodeOfBuiltin(ObjectReader& reader, uint64_t object) {
  if (reader.TypeName(object) != "builtin_function_or_method") return 0;
  return reader.memory().Word(reader.Field(object, 0) + sizeof object);
}

// NOLINTNEXTLINE(misc-no-recursion): kMaxCallDepth bounds it.
void AddBuiltins(ObjectReader& reader, const CodeHead& code, int32_t unit, uint64_t globals,
                 int depth, std::vector<uint64_t>* found) {
  const python_layout& layout = reader.layout();
  const std::optional<Bytecode> bytecode = reader.BytecodeOf(code);
  if (!bytecode) return;
  const std::vector<uint64_t> names =
      reader.TupleItems(reader.memory().Word(code.address + layout.code_names));
  for (const std::vector<uint32_t>& chain : bytecode->LeadingNames(unit)) {
    if (found->size() >= kMaxBuiltins || std::ranges::max(chain) >= names.size()) return;
    uint64_t object = UnderInternedName(reader, globals, names[chain[0]]);
    for (size_t i = 1; i < chain.size(); ++i) {
      object = reader.TypeName(object) == "module"
                   ? UnderInternedName(reader, reader.Field(object, 0), names[chain[i]])
                   : 0;
    }
    if (const uint64_t address = CodeOfBuiltin(reader, object); address != 0) {
      if (std::ranges::count(*found, address) == 0) found->push_back(address);
    } else if (depth < kMaxCallDepth &&
               reader.TypeOf(object).kind == ObjectReader::Kind::kFunction) {
      if (const auto callee = reader.Code(reader.memory().Word(object + layout.function_code))) {
        AddBuiltins(reader, *callee, 0, reader.memory().Word(object + layout.function_globals),
                    depth + 1, found);
      }
    }
  }
}

}  // namespace

std::vector<uint64_t> FetchFunctions(ObjectReader& reader, uint64_t runtime) {
  const std::vector<Variable> modules =
      DictEntries(reader, reader.Modules(runtime), kStartUpModules);
  // Every class with a __next__ has the same function in its slot, and this one is always there.
  const uint64_t iterator_class = InModule(reader, Named(modules, "codecs"), "StreamReader");
  std::vector<uint64_t> functions = {
      CodeOfBuiltin(reader, InModule(reader, Named(modules, "builtins"), "next")),
      reader.memory().Word(iterator_class + reader.layout().type_next)};
  std::erase(functions, 0);
  return functions;
}

std::vector<uint64_t> LeadingBuiltins(ObjectReader& reader, const CodeHead& code, int32_t unit,
                                      uint64_t frame) {
  std::vector<uint64_t> found;
  AddBuiltins(reader, code, unit, reader.memory().Word(frame + reader.layout().frame_namespace), 0,
              &found);
  return found;
}

// One byte would miss an instruction that is fused with the one before it.
Watchpoint WatchpointOnInstruction(const CodeHead& code, int32_t unit) {
  return {code.bytecode + 2 * static_cast<uint64_t>(unit), 2, /*reads=*/true};
}

Watchpoint WatchpointOnEntry(const CodeHead& code, const Interpreter& interpreter) {
  if (interpreter.version.minor < 11)
    return {code.address + interpreter.layout.code_bytecode, 1, /*reads=*/true};
  Watchpoint watchpoint = WatchpointOnInstruction(code, 0);
  watchpoint.first_instruction = true;
  return watchpoint;
}

}  // namespace stepscope
