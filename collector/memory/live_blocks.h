#ifndef STEPSCOPE_COLLECTOR_MEMORY_LIVE_BLOCKS_H_
#define STEPSCOPE_COLLECTOR_MEMORY_LIVE_BLOCKS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// A sampled page or allocation that has not been seen to be freed.
struct LiveBlock {
  uint64_t address = 0;
  uint64_t size = 0;
  ThreadId thread;
  int64_t time_ns = 0;
  int64_t weight_bytes = 0;  // What it stands for.
  RawStack stack;

  int64_t seen_ns = 0;  // When it was last found in use.
  std::optional<int64_t> reported_bytes;
  // For an allocation.
  uint64_t content = 0;
  int content_changes = 0;
  // For a page: some of its words, and whether most of them have been overwritten since its fault.
  std::array<uint64_t, 32> words{};
  bool is_recycled = false;

  int64_t age_ns() const { return seen_ns - time_ns; }
};

// The sampled blocks of one process. Each is looked at less often as it ages.
class LiveBlocks {
 public:
  enum class State : uint8_t { kInUse, kFreed, kUnknown };
  using Freed = std::function<void(const LiveBlock&, int64_t time_ns)>;

  explicit LiveBlocks(Freed on_freed) : on_freed_(std::move(on_freed)) {}

  // These addresses have been handed out anew, so whatever was there has been freed.
  void Reuse(uint64_t address, uint64_t size, int64_t time_ns);
  // Call Reuse first. When there are too many, the oldest is taken to stay for good.
  void Add(LiveBlock block);
  // Looks at those that are due.
  void Check(int64_t now_ns, absl::FunctionRef<State(LiveBlock&)> state_of);

  std::map<uint64_t, LiveBlock>& by_address() { return blocks_; }
  const std::map<uint64_t, LiveBlock>& by_address() const { return blocks_; }

 private:
  Freed on_freed_;
  std::map<uint64_t, LiveBlock> blocks_;
  int64_t due_ns_ = INT64_MAX;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_LIVE_BLOCKS_H_
