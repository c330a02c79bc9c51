#include "base/installation.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/hidden_variables.h"

namespace stepscope {
namespace {

// The kernel has loaded no dynamic loader for a program that is one, or that is static.
bool IsLaunched() { return getauxval(AT_BASE) == 0; }

std::filesystem::path OwnFolder() {
  std::error_code ignored;
  return std::filesystem::canonical(OwnProgram(), ignored).parent_path();
}

bool Exists(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

void AdoptLaunch() {
  if (!IsLaunched()) return;
  prctl(PR_SET_NAME, program_invocation_short_name);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (absl::StartsWith(*entry, kHiddenVariablePrefix)) *entry += std::strlen(kHiddenVariablePrefix);
  }
}

// The launcher gives its own path as the program's name.
std::string OwnProgram() { return IsLaunched() ? program_invocation_name : "/proc/self/exe"; }

std::string ProgramPath(absl::string_view name) { return OwnFolder() / std::string(name); }

std::string CommandThatStartsDaemon() {
  const bool has_unit = Exists("/lib/systemd/system/stepscoped.service") ||
                        Exists("/etc/systemd/system/stepscoped.service");
  if (Exists("/run/systemd/system") && has_unit) return "sudo systemctl enable --now stepscoped";
  if (Exists("/run/systemd/system") && IsLaunched()) return absl::StrCat("sudo ", ProgramPath("stepscope"), " install");
  return "sudo -b " + ProgramPath("stepscoped");
}

}  // namespace stepscope
