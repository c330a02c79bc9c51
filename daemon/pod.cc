#include "daemon/pod.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "collector/process/cgroup_view.h"
#include "re2/re2.h"

namespace stepscope {

std::optional<v1::Pod> PodOf(int pid) {
  return FindPod(CgroupView::Own().CgroupsOf(pid), "/var/log/pods");
}

std::optional<v1::Pod> FindPod(absl::string_view cgroups, const std::string& logs_folder) {
  // It is "podUID", or under systemd "kubepods-burstable-podUID.slice" with underscores in the UID.
  // A static pod's UID has no dashes.
  static const auto& pattern = *new RE2("kubepods.*?[/-]pod([0-9a-f_-]{32,36})");
  std::string uid;
  if (!RE2::PartialMatch(std::string(cgroups), pattern, &uid)) return std::nullopt;
  std::ranges::replace(uid, '_', '-');
  v1::Pod pod;
  pod.set_uid(uid);
  std::error_code error;
  for (std::filesystem::directory_iterator entry(logs_folder, error), end; entry != end;
       entry.increment(error)) {
    const std::vector<std::string> parts = absl::StrSplit(entry->path().filename().native(), '_');
    if (parts.size() != 3 || parts[2] != uid) continue;
    pod.set_namespace_(Printable(parts[0]));
    pod.set_name(Printable(parts[1]));
  }
  return pod;
}

}  // namespace stepscope
