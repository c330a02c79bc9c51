#include "collector/process/cgroups.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace stepscope {
namespace {

using Fields = std::vector<absl::string_view>;

bool Lists(absl::string_view list, absl::string_view controller) {
  return std::ranges::count(Fields(absl::StrSplit(list, ',')), controller) > 0;
}

// Lines are "ID:CONTROLLERS:PATH". A controller that version 1 has is not in version 2.
Cgroup MembershipIn(absl::string_view cgroups, absl::string_view controller) {
  Cgroup own;
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n')) {
    const Fields fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (Lists(fields[1], controller)) return {.path = std::string(fields[2]), .is_unified = false};
    if (fields[1].empty()) own.path = std::string(fields[2]);
  }
  return own;
}

}  // namespace

std::vector<Cgroup> CgroupsFromOwnUp(absl::string_view controller, absl::string_view cgroups,
                                     absl::string_view mounts) {
  const Cgroup own = MembershipIn(cgroups, controller);
  // Such a path lies outside this process's cgroup namespace.
  if (own.path.empty() || absl::StartsWith(own.path, "/..")) return {};
  for (const absl::string_view line : absl::StrSplit(mounts, '\n')) {
    const std::pair<absl::string_view, absl::string_view> halves = absl::StrSplit(line, " - ");
    const Fields mount = absl::StrSplit(halves.first, ' ');
    const Fields source = absl::StrSplit(halves.second, ' ');
    if (mount.size() < 5 || source.size() < 3 ||
        (own.is_unified ? source[0] != "cgroup2"
                        : source[0] != "cgroup" || !Lists(source[2], controller))) {
      continue;
    }
    const absl::string_view root = absl::StripSuffix(mount[3], "/");
    if (!absl::StartsWith(own.path, root)) continue;
    std::vector<Cgroup> all;
    for (std::filesystem::path path = own.path; path.native().size() >= root.size();
         path = path.parent_path()) {
      all.push_back(
          {path, std::string(mount[4]) + path.native().substr(root.size()), own.is_unified});
      if (!path.has_relative_path()) break;
    }
    return all;
  }
  return {};
}

std::optional<int64_t> NumberAfterKey(absl::string_view text, absl::string_view key) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StartsWith(line, key)) continue;
    const Fields words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    int64_t number = 0;
    if (words.size() >= 2 && words[0] == key && absl::SimpleAtoi(words[1], &number)) return number;
  }
  return std::nullopt;
}

}  // namespace stepscope
