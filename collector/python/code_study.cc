#include "collector/python/code_study.h"

#include <algorithm>

#include "base/code_origin.h"
#include "base/one_off_work.h"

namespace stepscope {
namespace {

constexpr size_t kMaxBytecodeLoops = 256;

// The line that --loop takes to this loop; zero if there is none.
int32_t HeaderLine(const PythonCode& code, const Bytecode& bytecode, const Bytecode::Loop& loop) {
  const LineTable& lines = code.lines();
  for (const int32_t line : {lines.LineAt(loop.head - 1), lines.LineAt(loop.back_jump),
                             lines.LineAt(loop.head), lines.LineAt(loop.head) - 1}) {
    if ((line > code.head().first_line || code.name() == "<module>") && line > 0 &&
        bytecode.ArrivalsAt(lines, line) == std::vector{loop.head}) {
      return line;
    }
  }
  return 0;
}

CodeShape ShapeOf(const PythonCode& code, const Bytecode& bytecode) {
  std::vector<CodeShape::Instruction> instructions;
  for (const auto& [unit, stands_for] : bytecode.UnitsInSourceOrder(code.lines()))
    instructions.push_back({static_cast<uint64_t>(unit), static_cast<uint32_t>(stands_for)});
  CodeShape shape(instructions);
  for (const Bytecode::Loop& loop : bytecode.Loops()) {
    if (shape.loops().size() == kMaxBytecodeLoops) break;
    std::vector<bool> members;
    members.reserve(instructions.size());
    for (const CodeShape::Instruction& instruction : instructions) {
      members.push_back(std::cmp_greater_equal(instruction.order, loop.start) &&
                        std::cmp_less_equal(instruction.order, loop.back_jump));
    }
    const int32_t line = HeaderLine(code, bytecode, loop);
    const std::optional<int32_t> fetch_end = bytecode.FetchEnd(loop);
    shape.AddLoop({.head = static_cast<uint64_t>(loop.head),
                   .back_jump = static_cast<uint64_t>(loop.back_jump),
                   .fetch_end = static_cast<uint64_t>(fetch_end.value_or(0)),
                   .tests_first = fetch_end || bytecode.IsTestAt(code.lines(), loop.head, line),
                   .line = line},
                  members);
  }
  return shape;
}

}  // namespace

const PythonCode::Study& StudyCode(Memory& memory, const Interpreter& interpreter,
                                   const PythonCode& code) {
  PythonCode::Study& study = code.study();
  if (study.outline != nullptr) return study;
  const OneOffWork one_off;
  CachedMemory cached(&memory);
  std::optional<Bytecode> bytecode = ObjectReader(&cached, interpreter).BytecodeOf(code.head());
  // Another process that has the same code may yet be read.
  if (!bytecode) return study;
  const CodeOrigin origin = code.origin();
  const bool is_resumable = (code.head().flags & CodeHead::kResumable) != 0;
  study.outline = std::make_shared<const ManagedCode>(
      ManagedCode{.key = code.key(),
                  .name = code.name(),
                  .file = code.file(),
                  .package = origin == CodeOrigin::kPackage  ? PackageOf(code.file())
                             : origin == CodeOrigin::kSystem ? "python"
                                                             : "",
                  .is_runtimes = origin == CodeOrigin::kSystem,
                  .is_function = (code.head().flags & CodeHead::kFunction) != 0 && !is_resumable &&
                                 !code.name().ends_with('>'),
                  .is_resumable = is_resumable,
                  .is_importer = code.file().starts_with("<frozen importlib"),
                  .shape = ShapeOf(code, *bytecode)});
  if (is_resumable) study.units_of_awaits = bytecode->UnitsOfAwaits();
  if (!study.outline->shape.loops().empty()) study.bytecode = std::move(bytecode);
  return study;
}

std::optional<Bytecode::Loop> LoopAt(const Bytecode& bytecode, uint64_t head) {
  for (const Bytecode::Loop& loop : bytecode.Loops()) {
    if (std::cmp_equal(loop.head, head)) return loop;
  }
  return std::nullopt;
}

size_t ForLoopsAround(const Bytecode& bytecode, const Bytecode::Loop& loop) {
  return std::ranges::count_if(bytecode.Loops(), [&](const Bytecode::Loop& outer) {
    return outer.head < loop.head && loop.head <= outer.back_jump && bytecode.FetchEnd(outer);
  });
}

}  // namespace stepscope
