#include "base/installation.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/hidden_variables.h"

namespace stepscope {
namespace {

// The kernel has loaded no dynamic loader for a program that is one, or that is static.
bool IsLaunched() { return getauxval(AT_BASE) == 0; }

std::filesystem::path OwnFolder() {
  std::error_code ignored;
  return std::filesystem::canonical(OwnProgram(), ignored).parent_path();
}

std::string ShellWord(const std::string& text) {
  const bool is_plain = std::ranges::all_of(
      text, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._+-", c); });
  return is_plain ? text : absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

bool Exists(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

void AdoptLaunch() {
  if (!IsLaunched()) return;
  prctl(PR_SET_NAME, program_invocation_short_name);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (absl::StartsWith(*entry, kHiddenVariablePrefix))
      *entry += std::strlen(kHiddenVariablePrefix);
  }
}

// The launcher gives its own path as the program's name.
std::string OwnProgram() { return IsLaunched() ? program_invocation_name : "/proc/self/exe"; }

std::string PathBesideOwnProgram(absl::string_view name) { return OwnFolder() / std::string(name); }

std::string CommandAsRoot(absl::string_view arguments) {
  return absl::StrCat("sudo ", ShellWord(PathBesideOwnProgram("stepscope")), " ", arguments);
}

std::string CommandThatStartsDaemon() {
  const bool has_unit = Exists("/lib/systemd/system/stepscoped.service") ||
                        Exists("/etc/systemd/system/stepscoped.service");
  if (Exists("/run/systemd/system") && has_unit) return "sudo systemctl enable --now stepscoped";
  if (Exists("/run/systemd/system") && IsLaunched()) return CommandAsRoot("install");
  return "sudo -b " + ShellWord(PathBesideOwnProgram("stepscoped"));
}

}  // namespace stepscope
