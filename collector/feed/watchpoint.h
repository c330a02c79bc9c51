#ifndef STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_
#define STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_

#include <linux/perf_event.h>

#include <compare>
#include <cstdint>

#include "absl/status/status.h"

namespace stepscope {

// What one of a thread's debug registers holds.
struct Watchpoint {
  uint64_t address = 0;  // A multiple of `bytes`.
  uint8_t bytes = 0;
  bool reads = false;              // Writes always count.
  bool first_instruction = false;  // See python_record.new_frame.
  bool executes = false;           // It is a breakpoint on the instruction at the address.
  // It is for one thread, and is off but for the hits that PERF_EVENT_IOC_REFRESH grants. Otherwise
  // it is on at once, and threads that the thread starts inherit it.
  bool limited = false;
  bool rationed = false;  // Its holder bounds the cost of its hits, by removing it for a while.
  // Unless it is kNone, its hits are memory events: a write, or a new block of malloc's that is in
  // the register for a result or a first argument.
  enum class MemoryEvent : uint8_t { kNone, kBlockInResult, kBlockInArgument, kWrite };
  MemoryEvent memory_event = MemoryEvent::kNone;

  auto operator<=>(const Watchpoint&) const = default;
};

// An exec removes the event, and a forked process does not inherit it.
perf_event_attr EventFor(const Watchpoint& watchpoint);
// Why such an event could not be opened: kResourceExhausted if the thread has no register left,
// kNotFound if it has ended, and else kUnavailable.
absl::Status WatchpointError(int error);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_
