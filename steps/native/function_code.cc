#include "steps/native/function_code.h"

#include <algorithm>
#include <set>

namespace stepscope {
namespace {

constexpr uint64_t kMaxBytes = 64 << 10;
constexpr size_t kMaxNeighbours = 8;

std::optional<std::vector<Instruction>> DecodeEntry(const Module& module,
                                                    const EhFrame::Entry& entry) {
  if (entry.end - entry.start > kMaxBytes) return std::nullopt;
  const std::vector<uint8_t> bytes =
      module.file()->ReadAddress(entry.start, entry.end - entry.start);
  return bytes.empty() ? std::nullopt : DecodeAll(bytes, entry.start);
}

// Zero for anything but a direct jump.
uint64_t JumpTarget(const Instruction& instruction) {
  return instruction.kind == Instruction::Kind::kJump ? instruction.target.value_or(0) : 0;
}

}  // namespace

std::optional<FunctionCode> FunctionCode::At(const Module& module, uint64_t address) {
  const std::optional<EhFrame::Entry> own = module.eh_frame().Find(address);
  if (!own) return std::nullopt;
  const std::optional<std::vector<Instruction>> hot = DecodeEntry(module, *own);
  if (!hot) return std::nullopt;
  FunctionCode code{own->start, *hot};
  const auto lands_within = [&](const Instruction& instruction) {
    return JumpTarget(instruction) > own->start && JumpTarget(instruction) < own->end;
  };
  // Unlike the target of a tail call, a cold part jumps back.
  std::set<uint64_t> neighbours = {own->start};
  for (const Instruction& jump : *hot) {
    if (JumpTarget(jump) == 0 || lands_within(jump) || neighbours.size() > kMaxNeighbours) continue;
    const std::optional<EhFrame::Entry> other = module.eh_frame().Find(JumpTarget(jump));
    if (!other || !neighbours.insert(other->start).second) continue;
    const std::optional<std::vector<Instruction>> part = DecodeEntry(module, *other);
    if (!part || std::ranges::none_of(*part, lands_within)) continue;
    code.instructions.insert(code.instructions.end(), part->begin(), part->end());
    code.cold_parts.push_back(*other);
  }
  return code;
}

}  // namespace stepscope
