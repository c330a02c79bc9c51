#include "collector/begun_wait.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// A thread that runs for longer has had a sample at any usual rate. So records were lost, and the
// totals may hold other waits too.
constexpr int64_t kLongestUnsampledRunNs = 25 * kMillisecond;

int64_t Since(uint64_t before, uint64_t after) { return static_cast<int64_t>(after - before); }

std::optional<stack_record> EndBetween(const record_header& begin, uint8_t state,
                                       const record_header& next) {
  const int64_t ran_ns = Since(begin.cpu_ns, next.cpu_ns);
  const int64_t length_ns = Since(begin.time_ns, next.time_ns) - ran_ns;
  if (ran_ns > kLongestUnsampledRunNs || length_ns <= 0) return std::nullopt;
  stack_record end{.header = begin, .state = state, .flags = STACK_EXACT};
  end.wait_blocked_ns = std::clamp<int64_t>(Since(begin.blocked_ns, next.blocked_ns), 0, length_ns);
  end.wait_queued_ns = length_ns - end.wait_blocked_ns;
  end.header.kind = RECORD_WAIT;
  end.header.time_ns += length_ns;
  end.header.blocked_ns += end.wait_blocked_ns;
  return end;
}

}  // namespace

std::optional<stack_record> BegunWait::OnRecord(std::span<const uint8_t> bytes) {
  record_header next = *reinterpret_cast<const record_header*>(bytes.data());
  const auto* stack = reinterpret_cast<const stack_record*>(bytes.data());
  std::optional<stack_record> missed;
  if (begin_ && next.cpu_ns > begin_->cpu_ns) {
    if (next.kind == RECORD_WAIT) {
      next.time_ns -= stack->wait_blocked_ns + stack->wait_queued_ns;
      next.blocked_ns -= stack->wait_blocked_ns;
    }
    missed = EndBetween(*begin_, state_, next);
    begin_.reset();
  }
  if (next.kind == RECORD_WAIT) begin_.reset();
  if (next.kind == RECORD_WAIT_BEGIN) {
    begin_ = next;
    state_ = stack->state;
  }
  return missed;
}

}  // namespace stepscope
