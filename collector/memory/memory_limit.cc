#include "collector/memory/memory_limit.h"

#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "base/file.h"
#include "collector/process/cgroups.h"

namespace stepscope {
namespace {

// Nothing if it has no limit, or one that the host could never reach.
std::optional<MemoryLimit> LimitOf(const Cgroup& cgroup, int64_t host_bytes) {
  const auto read = [&](const char* unified, const char* separate) {
    return ReadFile(cgroup.folder + (cgroup.is_unified ? unified : separate)).value_or("");
  };
  int64_t limit = 0;
  int64_t used = 0;
  if (!absl::SimpleAtoi(read("/memory.max", "/memory.limit_in_bytes"), &limit) || limit < 0 ||
      limit >= host_bytes ||
      !absl::SimpleAtoi(read("/memory.current", "/memory.usage_in_bytes"), &used)) {
    return std::nullopt;
  }
  const std::string stat = read("/memory.stat", "/memory.stat");
  const std::string prefix = cgroup.is_unified ? "" : "total_";
  for (const char* cache : {"active_file", "inactive_file"})
    used -= NumberAfterKey(stat, prefix + cache).value_or(0);
  return MemoryLimit{limit, std::clamp<int64_t>(limit - used, 0, limit), cgroup.path};
}

}  // namespace

std::optional<MemoryLimit> NearestMemoryLimit(absl::string_view cgroups, absl::string_view mounts,
                                              absl::string_view meminfo) {
  const auto bytes = [&](const char* key) {
    return NumberAfterKey(meminfo, key).value_or(0) << 10;
  };
  const int64_t host_bytes = bytes("MemTotal:") + bytes("SwapTotal:");
  if (host_bytes == 0) return std::nullopt;
  MemoryLimit nearest{host_bytes, bytes("MemAvailable:") + bytes("SwapFree:")};
  for (const Cgroup& cgroup : CgroupsFromOwnUp("memory", cgroups, mounts)) {
    const std::optional<MemoryLimit> limit = LimitOf(cgroup, host_bytes);
    if (limit && limit->available_bytes < nearest.available_bytes) nearest = *limit;
  }
  return nearest;
}

}  // namespace stepscope
