#include "tools/cli/dump_command.h"

#include <unistd.h>

#include <iostream>

#include "base/command.h"
#include "base/status.h"
#include "daemon/dump_request.h"
#include "proto/json.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/process_operand.h"
#include "tools/report/dump_report.h"

namespace stepscope {
namespace {

absl::StatusOr<v1::Dump> TakeDump(int32_t pid, const std::string& socket) {
  ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Open(pid));
  absl::StatusOr<DaemonLink> link = DaemonLink::Connect(socket);
  if (DaemonLink::MayDoWithout(socket, link.status())) {
    RaiseDescriptorLimit();
    // The kernel itself keeps this process to what its user may see.
    return MakeDump(target, {.caller_pid = getpid()});
  }
  RETURN_IF_ERROR(link.status());
  v1::ControlRequest request;
  request.mutable_dump();
  std::vector<UniqueFd> received;
  RETURN_IF_ERROR(link->Call(request, std::array{target.fd()}, &received).status());
  v1::Dump dump;
  if (received.empty() || !dump.ParseFromFileDescriptor(received[0].get()))
    return absl::DataLossError("unreadable dump; use a stepscope and a stepscoped of one version");
  return dump;
}

absl::Status Dump(int32_t pid, const std::string& socket, bool json) {
  ASSIGN_OR_RETURN(const v1::Dump dump, TakeDump(pid, socket));
  std::cout << (json ? ToJson(dump) + "\n" : DumpReport(dump));
  return FlushOutput();
}

}  // namespace

int DumpMain(std::span<const std::string> arguments) {
  FlagSet flags(
      "stepscope dump PID [OPTIONS]\n\nPrints the stack of every thread and asyncio task in a "
      "process and its "
      "children, innermost\ncall first. It pauses nothing. In place of the PID, give a word of the "
      "command line.");
  bool json = false;
  flags.AddSwitch("--json", "as JSON", &json);
  std::string socket;
  AddSocketFlag(flags, &socket);
  return RunOnProcess(flags, arguments,
                      [&](int32_t pid) { return ExitCodeOf(Dump(pid, socket, json)); });
}

}  // namespace stepscope
