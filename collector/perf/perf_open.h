#ifndef STEPSCOPE_COLLECTOR_PERF_PERF_OPEN_H_
#define STEPSCOPE_COLLECTOR_PERF_PERF_OPEN_H_

#include <linux/perf_event.h>

#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// On failure the descriptor is invalid and errno says why.
UniqueFd OpenPerfEvent(const perf_event_attr& attr, int tid, int cpu);

// An idle event on this thread. The host's first per-thread event takes tens of milliseconds to
// open; while this one is held, none does.
UniqueFd OpenIdleEvent();

absl::StatusOr<std::vector<int>> OnlineCpus();
// A list such as "0-3,8".
absl::StatusOr<std::vector<int>> ParseCpuList(absl::string_view text);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PERF_PERF_OPEN_H_
