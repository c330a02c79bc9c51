#ifndef STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_
#define STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_

#include <compare>
#include <cstdint>

namespace stepscope {

// What one of a thread's debug registers holds.
struct Watchpoint {
  uint64_t address = 0;  // A multiple of `bytes`.
  uint8_t bytes = 0;
  bool reads = false;              // Writes always count.
  bool first_instruction = false;  // See python_record.new_frame.

  auto operator<=>(const Watchpoint&) const = default;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_WATCHPOINT_H_
