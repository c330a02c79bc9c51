#include "collector/memory/live_blocks.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// With their stacks, that is about 1 MB.
constexpr size_t kMaxLiveBlocks = 512;
constexpr int64_t kRarestCheckNs = 5 * kSecond;

// A temporary that is made again and again at one address can be in use at any one look. It takes
// several, at moments that do not keep in step with the job.
int64_t NextCheckOf(const LiveBlock& block) {
  return block.seen_ns + std::min(block.age_ns() * 2 / 3, kRarestCheckNs);
}

}  // namespace

void LiveBlocks::Reuse(uint64_t address, uint64_t size, int64_t time_ns) {
  auto block = blocks_.lower_bound(address);
  if (block != blocks_.begin() && std::prev(block)->first + std::prev(block)->second.size > address)
    --block;
  for (; block != blocks_.end() && block->first < address + size; block = blocks_.erase(block))
    on_freed_(block->second, time_ns);
}

void LiveBlocks::Add(LiveBlock block) {
  if (blocks_.size() >= kMaxLiveBlocks) {
    blocks_.erase(std::ranges::min_element(blocks_, {},
                                           [](const auto& entry) { return entry.second.time_ns; }));
  }
  due_ns_ = block.seen_ns = block.time_ns;
  blocks_.insert_or_assign(block.address, std::move(block));
}

void LiveBlocks::Check(int64_t now_ns, absl::FunctionRef<State(LiveBlock&)> state_of) {
  if (now_ns < due_ns_) return;
  due_ns_ = INT64_MAX;
  for (auto entry = blocks_.begin(); entry != blocks_.end();) {
    LiveBlock& block = entry->second;
    const State state = now_ns >= NextCheckOf(block) ? state_of(block) : State::kUnknown;
    if (state == State::kFreed) {
      on_freed_(block, now_ns);
      entry = blocks_.erase(entry);
      continue;
    }
    if (state == State::kInUse) block.seen_ns = now_ns;
    due_ns_ = std::min(due_ns_, NextCheckOf(block));
    ++entry;
  }
}

}  // namespace stepscope
