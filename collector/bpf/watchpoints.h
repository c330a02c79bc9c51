#ifndef STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_
#define STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/feed/watchpoint.h"

namespace stepscope {

// Runs a program at each hit. Fails as WatchpointError says.
absl::StatusOr<UniqueFd> OpenWatchpoint(int program_fd, int tid, const Watchpoint& watchpoint,
                                        uint64_t config);

// Whether this process can set one on itself.
bool HasWatchpoints();

// How many times as long this CPU takes for a block copy beside a watchpoint. The first call times
// some, on its own thread.
int WatchedCopySlowdown();

// What the trap of a debug register's hit costs on this CPU. The first call times some, on its own
// thread. Zero if it cannot.
int64_t TrapNs();

// What it takes now to make and free a watchpoint, which a new thread pays for each that it
// inherits. Before Linux 6.1 that grows with the host's CPUs times all of its watchpoints.
int64_t MeasureWatchpointSetUpNs();

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_WATCHPOINTS_H_
