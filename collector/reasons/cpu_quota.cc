#include "collector/reasons/cpu_quota.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "collector/process/cgroups.h"

namespace stepscope {
namespace {

using Words = std::vector<absl::string_view>;

// Zero if there is none.
uint32_t QuotaIn(const std::string& folder, bool is_unified) {
  const auto read = [&](const char* name) { return ReadFile(folder + name).value_or(""); };
  const std::string text =
      is_unified ? read("/cpu.max") : read("/cpu.cfs_quota_us") + read("/cpu.cfs_period_us");
  const Words words = absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  double quota = 0;
  double period = 0;
  if (words.size() != 2 || !absl::SimpleAtod(words[0], &quota) ||
      !absl::SimpleAtod(words[1], &period) || quota <= 0 || period <= 0) {
    return 0;
  }
  return static_cast<uint32_t>(std::clamp(1000 * quota / period, 1.0, 1e9));
}

}  // namespace

std::optional<CpuQuota> CpuQuota::Find(absl::string_view cgroups, absl::string_view mounts) {
  std::optional<CpuQuota> tightest;
  for (const Cgroup& cgroup : CgroupsFromOwnUp("cpu", cgroups, mounts)) {
    const uint32_t millicpus = QuotaIn(cgroup.folder, cgroup.is_unified);
    if (millicpus != 0 && (!tightest || millicpus < tightest->millicpus))
      tightest = {cgroup.path, cgroup.folder, millicpus};
  }
  return tightest;
}

std::optional<int64_t> CpuQuota::ReadThrottledNs() const {
  const std::string text = ReadFile(folder + "/cpu.stat").value_or("");
  if (const std::optional<int64_t> us = NumberAfterKey(text, "throttled_usec")) return *us * 1000;
  return NumberAfterKey(text, "throttled_time");
}

}  // namespace stepscope
