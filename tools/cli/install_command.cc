#include <unistd.h>

#include "base/command.h"
#include "base/installation.h"
#include "base/status.h"
#include "tools/cli/commands.h"

namespace stepscope {
namespace {

// Returns only if the script cannot be run.
absl::Status Install(bool with_orchestrator, bool removes) {
  const std::string script = PathBesideOwnProgram("../libexec/stepscope/install.sh");
  if (access(script.c_str(), R_OK) != 0) {
    return absl::FailedPreconditionError(
        "this copy is not from the tarball or the wheel, which ./dev package makes; the .deb "
        "installs its units by itself");
  }
  if (geteuid() != 0) {
    return absl::PermissionDeniedError(
        absl::StrCat("install needs root; run: ", CommandAsRoot("install"),
                     removes             ? " --remove"
                     : with_orchestrator ? " --orchestrator"
                                         : ""));
  }
  execl("/bin/sh", "sh", script.c_str(),
        removes             ? "remove"
        : with_orchestrator ? "both"
                            : "daemon",
        nullptr);
  return ErrnoError("cannot run /bin/sh");
}

}  // namespace

int InstallMain(std::span<const std::string> arguments) {
  FlagSet flags(
      "stepscope install [OPTIONS]\n\nCopies the tarball's or the wheel's programs to /usr/local, "
      "installs their systemd "
      "units, and\nstarts the daemon. Run it again to upgrade.");
  bool with_orchestrator = false;
  flags.AddSwitch("--orchestrator", "also start the orchestrator", &with_orchestrator);
  bool removes = false;
  flags.AddSwitch("--remove", "stop and remove them, and keep the config and the recordings",
                  &removes);
  return RunCommand(flags, arguments, {},
                    [&](const auto&) { return ExitCodeOf(Install(with_orchestrator, removes)); });
}

}  // namespace stepscope
