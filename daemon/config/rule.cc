#include "daemon/config/rule.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "collector/process/cgroup_view.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

bool Fits(const std::string& pattern, absl::string_view text, int flags = 0) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), flags) == 0;
}

bool IsInUnit(const std::string& unit, const std::string& cgroup) {
  const bool has_suffix =
      unit.ends_with(".service") || unit.ends_with(".scope") || unit.ends_with(".slice");
  const std::vector<std::string> parts = absl::StrSplit(cgroup, '/');
  return std::ranges::any_of(parts, [&](const std::string& part) {
    return Fits(has_suffix ? unit : unit + ".service", part);
  });
}

}  // namespace

ProcessTraits ProcessTraits::Of(int pid) {
  const std::string folder = absl::StrCat("/proc/", pid);
  std::error_code ignored;
  const std::string executable = std::filesystem::read_symlink(folder + "/exe", ignored);
  ProcessTraits traits{std::string(absl::StripSuffix(executable, " (deleted)")),
                       absl::StrJoin(ReadProcStrings(pid, "cmdline"), " ")};
  const std::string cgroups = CgroupView::Own().CgroupsOf(pid);
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n', absl::SkipEmpty())) {
    traits.cgroups.emplace_back(line.substr(line.find(':', line.find(':') + 1) + 1));
  }
  return traits;
}

bool Rule::HasCondition() const {
  return !(executable.empty() && command.empty() && cgroup.empty() && unit.empty());
}

std::string Rule::Doubt() const {
  std::error_code error;
  const std::string real = std::filesystem::canonical(executable, error);
  if (executable.starts_with('/') && !error && real != executable) {
    return absl::StrCat(executable, " is a link, and no process has that as its executable; write ",
                        real);
  }
  if (cgroup.starts_with("/sys/fs/cgroup"))
    return "a cgroup is named as in /proc/PID/cgroup; leave out /sys/fs/cgroup";
  if (!command.empty() && command.find_first_of("*? ") == std::string::npos) {
    return absl::StrCat("command must match the whole command line; for a part, write *", command,
                        "*");
  }
  for (const v1::Series& series : request.series()) {
    const size_t mark = series.name().find_first_of(",(<");
    if (mark != std::string::npos && series.name()[mark] == ',') {
      return absl::StrCat("'", series.name(),
                          "' is taken as one name; give each on a line of its own");
    }
  }
  return "";
}

bool Rule::Matches(const ProcessTraits& process) const {
  const bool by_path = absl::StrContains(executable, '/');
  const std::string group =
      absl::StrCat("/", absl::StripSuffix(absl::StripPrefix(cgroup, "/"), "/"));
  const auto in_cgroup = [&](const std::string& path) {
    return group == "/" || Fits(group, path, FNM_LEADING_DIR);
  };
  const auto in_unit = [&](const std::string& path) { return IsInUnit(unit, path); };
  return (executable.empty() ||
          Fits(executable, by_path ? process.executable : BaseName(process.executable))) &&
         (command.empty() || Fits(command, process.command)) &&
         (cgroup.empty() || std::ranges::any_of(process.cgroups, in_cgroup)) &&
         (unit.empty() || std::ranges::any_of(process.cgroups, in_unit));
}

}  // namespace stepscope
