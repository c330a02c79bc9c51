#ifndef STEPSCOPE_COLLECTOR_PROCESS_CGROUPS_H_
#define STEPSCOPE_COLLECTOR_PROCESS_CGROUPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace stepscope {

// A cgroup of version 1 or 2.
struct Cgroup {
  std::string path;  // As /proc names it.
  std::string folder;
  bool is_unified = true;
};

// A thread's cgroup for one controller, and then those above it. Takes the text of
// /proc/TID/cgroup, and that of this process's mountinfo.
std::vector<Cgroup> CgroupsFromOwnUp(absl::string_view controller, absl::string_view cgroups,
                                     absl::string_view mounts);

// The number that follows a line's first word, in a file such as cpu.stat or /proc/meminfo.
std::optional<int64_t> NumberAfterKey(absl::string_view text, absl::string_view key);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_CGROUPS_H_
