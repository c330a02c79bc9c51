#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/diagnosis.h"
#include "tools/cli/own_service.h"
#include "tools/cli/record_options.h"

namespace stepscope {
namespace {

absl::Status Doctor(const std::string& socket) {
  const bool of_daemon = DaemonLink::Connect(socket).ok();
  ASSIGN_OR_RETURN(DaemonLink link, ConnectOrServeSelf(socket));
  v1::ControlRequest request;
  request.mutable_status();
  ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Call(request, {}));
  std::cout
      << (of_daemon
              ? absl::StrCat("run and attach use the daemon at ",
                             Printable(socket.empty() ? kDefaultSocket : socket),
                             ". What it is allowed:")
              : "No daemon is running, so run and attach work by themselves. What you are allowed:")
      << "\n\n";
  const std::vector<Check> checks = Diagnose(reply.host(), of_daemon);
  for (const Check& check : checks) {
    constexpr const char* kVerdicts[] = {"ok", "-", "limited", "FAILS"};
    std::cout << absl::StrFormat("  %-7s %-14s %s\n", kVerdicts[static_cast<int>(check.verdict)],
                                 check.name, Printable(check.state));
    if (check.fix.empty()) continue;
    std::cout << absl::StrFormat("%25sSo %s.\n%25sFix: %s\n", "", check.effect, "", check.fix);
  }
  if (std::ranges::count(checks, Check::Verdict::kPrevents, &Check::verdict) == 0)
    return absl::OkStatus();
  return absl::FailedPreconditionError("nothing can be profiled here; apply the fix under FAILS");
}

}  // namespace

int DoctorMain(std::span<const std::string> arguments) {
  std::string socket;
  FlagSet flags(
      "stepscope doctor [OPTIONS]\n\nShows what this host allows, and how to fix what it lacks.");
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {}, [&](const auto&) { return ExitCodeOf(Doctor(socket)); });
}

}  // namespace stepscope
