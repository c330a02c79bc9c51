#include <cstring>

#include "collector/python/bytecode.h"
#include "collector/python/code_cache.h"
#include "collector/python/code_search.h"
#include "collector/python/outside_walk.h"
#include "tests/support/fuzzing.h"

namespace stepscope {
namespace {

// The input over and over, so that every pointer leads somewhere.
class InputMemory final : public Memory {
 public:
  explicit InputMemory(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool Read(uint64_t address, void* out, size_t size) override {
    const size_t at = address % bytes_.size();
    if (address == 0 || size > bytes_.size() - at) return false;
    if (size != 0) std::memcpy(out, &bytes_[at], size);
    return true;
  }

 private:
  std::span<const uint8_t> bytes_;
};

void ReadAsCode(int minor, std::span<const uint8_t> bytes) {
  const size_t third = std::min<size_t>(bytes.size() / 3, 200);
  const LineTable lines(minor, bytes.subspan(third, third),
                        static_cast<int8_t>(bytes[1]) * 16'000'000);
  const Bytecode code(minor, bytes.first(third), bytes.subspan(2 * third, third));
  code.Returns();
  for (const Bytecode::Loop& loop : code.Loops()) {
    code.Stores(loop, code.IterableOf(loop));
    for (const Bytecode::Increment& increment : code.Increments(loop))
      code.AssignmentBefore(loop, increment);
  }
  code.UnitsInSourceOrder(lines);
  for (int32_t unit = -1; unit < 8; ++unit) {
    code.ArrivalsAt(lines, lines.LineAt(unit));
    code.HasHandlerAt(unit);
    code.MayFollow(unit, bytes[2]);
    code.CameBy(unit, bytes[2], bytes[3]);
  }
}

// The input is the memory of an interpreter.
void Fuzz(std::span<const uint8_t> bytes) {
  if (bytes.size() < 16) return;
  const int minor = kOldestPythonMinor + bytes[0] % (kNewestPythonMinor - kOldestPythonMinor + 1);
  Interpreter interpreter{.version = {3, minor, minor >= 13 && bytes[0] >= 128}};
  interpreter.layout = LayoutFor(interpreter.version).value_or(python_layout{});
  if (minor >= 13) AdoptPublishedOffsets(bytes, &interpreter.layout);
  ReadAsCode(minor, bytes);

  InputMemory memory(bytes);
  constexpr uint64_t kRoot = 8;
  ListThreadStates(memory, interpreter.layout, kRoot, 64);
  const std::vector<uint8_t> walked =
      WalkFromOutside(memory, interpreter.layout, kRoot, memory.Word(kRoot), nullptr);
  const auto* record = reinterpret_cast<const python_record*>(walked.data());
  CodeCache codes;
  for (size_t i = 0; i < std::min<size_t>(record->frame_count, 4); ++i) {
    if (const PythonCode* code = codes.Find(memory, interpreter, record->frames[i]))
      code->FrameAt(bytes[2]);
  }
  ObjectReader reader(&memory, interpreter);
  CodeSearch search;
  ModuleWatcher().AddChanged(reader, kRoot, &search);
  search.AddNamespace(kRoot);
  search.AddCode(kRoot, "");
  search.Run(reader, 32, [&](const CodeHead& head, const std::string& name) {
    codes.Add(reader, minor, head, name);
  });
}

}  // namespace
}  // namespace stepscope

STEPSCOPE_FUZZ_WITH(stepscope::Fuzz)
