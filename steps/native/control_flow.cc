#include "steps/native/control_flow.h"

#include <algorithm>
#include <utility>

namespace stepscope {

ControlFlow::ControlFlow(uint64_t entry, std::vector<Instruction> code)
    : entry_(entry), code_(std::move(code)) {
  std::ranges::sort(code_, {}, &Instruction::address);
  const std::optional<size_t> first = IndexOf(entry);
  reached_from_entry_ = first ? ReachedFrom(*first, 0) : std::vector<bool>(code_.size());
}

std::optional<size_t> ControlFlow::IndexOf(uint64_t address) const {
  const auto next = std::ranges::upper_bound(code_, address, {}, &Instruction::address);
  if (next == code_.begin() || address - next[-1].address >= next[-1].size) return std::nullopt;
  return next - code_.begin() - 1;
}

std::vector<bool> ControlFlow::ReachedFrom(size_t start, uint64_t avoided) const {
  std::vector<bool> reached(code_.size());
  reached[start] = true;
  std::vector<size_t> pending = {start};
  const auto visit = [&](std::optional<size_t> index) {
    if (!index || reached[*index] || code_[*index].address == avoided) return;
    reached[*index] = true;
    pending.push_back(*index);
  };
  bool has_switched = false;
  while (!pending.empty()) {
    const Instruction& instruction = code_[pending.back()];
    pending.pop_back();
    if (instruction.falls_through) visit(IndexOf(instruction.address + instruction.size));
    if (instruction.kind != Instruction::Kind::kJump) continue;
    if (instruction.target) {
      visit(IndexOf(*instruction.target));
    } else if (!std::exchange(has_switched, true)) {
      for (size_t i = 0; i < reached_from_entry_.size(); ++i) {
        if (!reached_from_entry_[i]) visit(i);
      }
    }
  }
  return reached;
}

bool ControlFlow::MayReach(uint64_t from, uint64_t to, uint64_t avoided) const {
  const std::optional<size_t> start = IndexOf(from);
  const std::optional<size_t> end = IndexOf(to);
  return !start || !end || start == end || !reached_from_entry_[*end] ||
         ReachedFrom(*start, avoided)[*end];
}

}  // namespace stepscope
