#ifndef STEPSCOPE_COLLECTOR_BPF_UPROBES_H_
#define STEPSCOPE_COLLECTOR_BPF_UPROBES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// Both kinds of uprobe below are bound to one process and never inherited, and neither is a return
// probe. An inherited perf uprobe makes fork fail in the target; a return probe aborts a target
// that throws. Closing the descriptors removes the probes.

// BPF_TRACE_UPROBE_MULTI, which Debian 12's headers predate.
inline constexpr int kUprobeMultiAttachType = 48;

// Whether the kernel has uprobe_multi links that fire in all threads of a process (Linux 6.10).
bool HasUprobeMulti(int program_fd);

// Whether this process may set perf uprobes. Recent kernels ask for CAP_SYS_ADMIN.
bool HasPerfUprobes();

// One link for all offsets in a file. The process's main thread must be alive.
absl::StatusOr<UniqueFd> LinkUprobes(int program_fd, int file_fd, int pid,
                                     std::span<const uint64_t> offsets,
                                     std::span<const uint64_t> cookies);

// A perf uprobe. It fires in all threads of the process for as long as `tid` lives.
absl::StatusOr<UniqueFd> LinkPerfUprobe(int program_fd, int file_fd, int tid, uint64_t offset,
                                        uint64_t cookie);

// Runs a program on each firing of a perf event. The link keeps the event open.
absl::StatusOr<UniqueFd> LinkToPerfEvent(int program_fd, int perf_fd, uint64_t cookie);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_BPF_UPROBES_H_
