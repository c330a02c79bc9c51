#ifndef STEPSCOPE_COLLECTOR_MEMORY_MEMORY_LIMIT_H_
#define STEPSCOPE_COLLECTOR_MEMORY_MEMORY_LIMIT_H_

#include <optional>

#include "absl/strings/string_view.h"
#include "model/event.h"

namespace stepscope {

// Of a process's cgroups and the host, the one with the least memory left. Takes the text of
// /proc/PID/cgroup, of this process's mountinfo, and of /proc/meminfo.
std::optional<MemoryLimit> NearestMemoryLimit(absl::string_view cgroups, absl::string_view mounts,
                                              absl::string_view meminfo);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_MEMORY_LIMIT_H_
