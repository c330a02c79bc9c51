#include "collector/feed/features.h"

#include <cstdlib>
#include <map>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace stepscope {

absl::StatusOr<KernelFeatures> KernelFeatures::FromEnvironment() {
  KernelFeatures features;
  const std::map<absl::string_view, bool*> by_name = {{"bpf", &features.bpf},
                                                      {"sched_exit", &features.sched_exit},
                                                      {"uprobes", &features.uprobes},
                                                      {"uprobe_multi", &features.uprobe_multi},
                                                      {"watchpoints", &features.watchpoints}};
  const char* names = std::getenv("STEPSCOPE_WITHOUT");
  for (const absl::string_view name :
       absl::StrSplit(names == nullptr ? "" : names, ',', absl::SkipEmpty())) {
    const auto feature = by_name.find(name);
    if (feature == by_name.end()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "STEPSCOPE_WITHOUT names '", name,
          "'; it takes any of bpf, sched_exit, uprobes, uprobe_multi and watchpoints"));
    }
    *feature->second = false;
  }
  const char* slowdown = std::getenv("STEPSCOPE_COPY_SLOWDOWN");
  if (slowdown != nullptr && *slowdown != '\0' &&
      (!absl::SimpleAtoi(slowdown, &features.copy_slowdown) || features.copy_slowdown < 1 ||
       features.copy_slowdown > 1000)) {
    return absl::InvalidArgumentError(absl::StrCat("STEPSCOPE_COPY_SLOWDOWN is '", slowdown,
                                                   "'; it takes a whole number from 1 to 1000"));
  }
  const char* stated = std::getenv("STEPSCOPE_KERNEL");
  const std::optional<KernelVersion> kernel =
      stated == nullptr ? KernelVersion::Running() : KernelVersion::Parse(stated);
  if (!kernel) {
    return absl::InvalidArgumentError(
        absl::StrCat("STEPSCOPE_KERNEL is '", stated, "'; it takes a version such as 6.1.36"));
  }
  features.kernel = *kernel;
  return features;
}

}  // namespace stepscope
