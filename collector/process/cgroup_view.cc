#include "collector/process/cgroup_view.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

using Words = std::vector<absl::string_view>;

bool HasWord(absl::string_view list, char separator, absl::string_view word) {
  return std::ranges::count(Words(absl::StrSplit(list, separator)), word) > 0;
}

// The path, `depth` levels below `folder`, under which the file `members` lists the process.
std::optional<std::string> FindMember(const std::string& folder, int64_t depth,
                                      const std::string& members, const std::string& pid) {
  if (depth == 0) {
    if (HasWord(ReadFile(folder + members).value_or(""), '\n', pid)) return "";
    return std::nullopt;
  }
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (!entry->is_directory(error)) continue;
    if (const std::optional<std::string> rest = FindMember(entry->path(), depth - 1, members, pid))
      return absl::StrCat("/", entry->path().filename().native(), *rest);
  }
  return std::nullopt;
}

}  // namespace

const CgroupView& CgroupView::Own() {
  static const auto& own = *new CgroupView(ReadFile("/proc/self/mountinfo").value_or(""),
                                           ReadFile("/proc/self/cgroup").value_or(""), getpid());
  return own;
}

CgroupView::CgroupView(absl::string_view mounts, absl::string_view own_cgroups, int pid) {
  for (const absl::string_view membership : absl::StrSplit(own_cgroups, '\n', absl::SkipEmpty())) {
    const Words own = absl::StrSplit(membership, absl::MaxSplits(':', 2));
    if (own.size() != 3) continue;
    const absl::string_view controller = own[1].substr(0, own[1].find(','));
    std::string lines;
    for (const absl::string_view line : absl::StrSplit(mounts, '\n')) {
      const std::pair<absl::string_view, absl::string_view> halves = absl::StrSplit(line, " - ");
      Words mount = absl::StrSplit(halves.first, ' ');
      const Words source = absl::StrSplit(halves.second, ' ');
      if (mount.size() < 5 || source.size() < 3 ||
          (controller.empty() ? source[0] != "cgroup2"
                              : source[0] != "cgroup" || !HasWord(source[2], ',', controller))) {
        continue;
      }
      absl::StrAppend(&lines, line, "\n");
      if (!absl::EndsWith(mount[3], "/..")) continue;
      const std::optional<std::string> root =
          FindMember(std::string(mount[4]), std::ranges::count(mount[3], '/'),
                     absl::StrCat(own[2], "/cgroup.procs"), absl::StrCat(pid));
      if (!root) continue;
      roots_.emplace(own[1], *root);
      mount[3] = "/";
      lines = absl::StrCat(absl::StrJoin(mount, " "), " - ", halves.second, "\n");
      break;
    }
    mounts_ += lines;
  }
}

std::string CgroupView::CgroupsOf(int tid) const {
  const std::string cgroups = ReadFile(absl::StrCat("/proc/", tid, "/cgroup")).value_or("");
  // Cgroup v1, whose lines come first, shows an exiting thread at the root, where there are no
  // limits. Exiting is never undone, so a check after the read leaves no gap.
  if (!cgroups.starts_with("0::")) {
    const std::optional<ProcStat> stat = ReadStat(tid);
    if (!stat || stat->exiting()) return "";
  }
  return WithHostPaths(cgroups);
}

std::string CgroupView::WithHostPaths(absl::string_view cgroups) const {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n', absl::SkipEmpty())) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    const auto root = fields.size() == 3 ? roots_.find(fields[1]) : roots_.end();
    if (root == roots_.end()) {
      absl::StrAppend(&text, line, "\n");
      continue;
    }
    const std::string path =
        std::filesystem::path(absl::StrCat(root->second, fields[2])).lexically_normal();
    absl::StrAppend(&text, fields[0], ":", fields[1], ":",
                    path == "/" ? "/" : absl::StripSuffix(path, "/"), "\n");
  }
  return text;
}

}  // namespace stepscope
