#ifndef STEPSCOPE_STEPS_TRACKS_TRACKED_CODE_H_
#define STEPSCOPE_STEPS_TRACKS_TRACKED_CODE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/runtime/runtime.h"
#include "steps/python/step_code.h"

namespace stepscope {

// Step code whose calls or passes are followed on each track: code that the user has named, or a
// candidate for steps that nobody has named.
struct TrackedCode : StepCode {
  TrackedCode(const StepCode& step, std::shared_ptr<const ManagedCode> outline);

  // `loop` is null for its calls.
  static uint64_t KeyOf(const PythonCode& code, const CodeLoop* loop);

  bool is_named() const { return named != nullptr; }
  bool is_head() const { return loop != nullptr && std::cmp_equal(loop->head, site); }
  int32_t LineAt(int32_t unit) const { return code->lines().LineAt(unit); }

  std::shared_ptr<const ManagedCode> outline;
  const CodeLoop* loop = nullptr;  // The innermost around its site.
  uint64_t key = 0;                // The same in every process.
  StackPtr scope;
  StepCodePtr named;               // The original, if the user has named it.
  int64_t known_since_ns = 0;      // Looks before this have passed over its frames.
  int64_t planned_ns = INT64_MAX;  // When it could first have had a register.
  bool was_freed = false;
  bool is_stale = false;
  bool shares_counter = false;  // Several tracks take their items from one iterator.
  int64_t exit_watched_since_ns = INT64_MAX;
  // A server's loop waits for its next request at the first line at which it has suspended.
  bool serves = false;
  int32_t idle_line = INT32_MAX;
};
using TrackedCodePtr = std::shared_ptr<TrackedCode>;

// Those of one process.
class TrackedCodes {
 public:
  void Add(TrackedCodePtr code);
  void RemoveIf(const std::function<bool(const TrackedCode&)>& is_unwanted);

  const std::vector<TrackedCodePtr>& in_order() const { return in_order_; }
  // These may be of other code that was at the same address.
  std::span<const TrackedCodePtr> At(uint64_t code_address) const;
  std::span<const TrackedCodePtr> MaybeOf(const PythonFrame& frame) const {
    return At(frame.code == nullptr ? 0 : frame.code->head().address);
  }

 private:
  std::vector<TrackedCodePtr> in_order_;
  absl::flat_hash_map<uint64_t, std::vector<TrackedCodePtr>> by_address_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACKED_CODE_H_
