#include "collector/runtime/code_shape.h"

#include <algorithm>

namespace stepscope {

bool CodeLoop::Contains(uint64_t position) const {
  const auto range =
      std::ranges::upper_bound(ranges, position, {}, &std::pair<uint64_t, uint64_t>::second);
  return range != ranges.end() && position >= range->first;
}

void CodeShape::AddLoop(CodeLoop loop, const std::vector<bool>& members) {
  constexpr uint64_t kLongestInstruction = 32;
  for (size_t i = 0; i < instructions_.size(); ++i) {
    if (!members[i]) continue;
    ++loop.size;
    const uint64_t start = instructions_[i].position;
    const uint64_t next = i + 1 < instructions_.size() ? instructions_[i + 1].position : UINT64_MAX;
    const uint64_t end = std::min(start + kLongestInstruction, next);
    if (loop.ranges.empty() || loop.ranges.back().second != start)
      loop.ranges.emplace_back(start, end);
    loop.ranges.back().second = end;
  }
  const auto smaller = std::ranges::upper_bound(loops_, loop.size, std::greater(), &CodeLoop::size);
  loops_.insert(smaller, std::move(loop));
}

uint32_t CodeShape::OrderOf(uint64_t position) const {
  if (position == latest_.position) return latest_.order;
  const auto after = std::ranges::upper_bound(instructions_, position, {}, &Instruction::position);
  latest_ = {position, after == instructions_.begin() ? 0 : after[-1].order};
  return latest_.order;
}

}  // namespace stepscope
