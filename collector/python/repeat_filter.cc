#include "collector/python/repeat_filter.h"

#include <algorithm>

namespace stepscope {
namespace {

// Reads of one instruction lie within this much CPU time, with their traps and a sample.
constexpr int64_t kRepeatWithinNs = 150'000;
constexpr uint64_t kFetchBytes = 32;

}  // namespace

bool RepeatFilter::IsRepeat(const PythonStack& stack, uint64_t pc, int64_t cpu_ns) {
  // The opcode and its argument may be two loads, with the frame's unit stored between them.
  const bool same_fetch = position_.address == stack.PositionAt(0).address && !pcs_.empty() &&
                          pc - pcs_.back() <= kFetchBytes;
  // A loop that is faster than the limit comes round to a machine instruction that it has used.
  const bool soon = position_ == stack.PositionAt(0) && cpu_ns - cpu_ns_ < kRepeatWithinNs;
  const bool repeat =
      (same_fetch || soon) && caller_ == stack.PositionAt(1) && std::ranges::count(pcs_, pc) == 0;
  if (!repeat) pcs_.clear();
  position_ = stack.PositionAt(0);
  caller_ = stack.PositionAt(1);
  cpu_ns_ = cpu_ns;
  pcs_.push_back(pc);
  return repeat;
}

}  // namespace stepscope
