#ifndef STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_
#define STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_

#include <compare>
#include <cstdint>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// What one of a thread's debug registers holds.
struct Watchpoint {
  uint64_t address = 0;  // A multiple of `bytes`.
  uint8_t bytes = 0;
  bool reads = false;              // Writes always count.
  bool first_instruction = false;  // See python_record.new_frame.

  auto operator<=>(const Watchpoint&) const = default;
};

// Runs a program whenever a thread's own code touches the memory. Threads that it starts inherit
// the watchpoint; forked processes do not, and an exec removes it. Fails with kResourceExhausted if
// the thread has no register left, with kNotFound if it has ended, and else with kUnavailable.
absl::StatusOr<UniqueFd> OpenWatchpoint(int program_fd, int tid, const Watchpoint& watchpoint,
                                        uint64_t config);

// The host's first per-thread perf event takes tens of milliseconds to open. While the result is
// held, none does.
UniqueFd PrepareForWatchpoints();

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_
