// list and detach.
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/record_options.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

absl::Status List(const std::string& socket) {
  ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Open(socket, /*may_serve_self=*/false));
  v1::ControlRequest request;
  request.mutable_list();
  ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Call(request, {}));
  Table table(
      {">PID", "RUN", ">AGE", ">HZ", ">STEPS", ">FAILED", ">LOST", "STEP NAMES", "COMMAND"});
  std::string troubles;
  for (const v1::Progress& progress : reply.attachments().attachments()) {
    const v1::Run& run = progress.run();
    const auto name = [](std::string* out, const v1::Series& series) {
      out->append(series.name());
    };
    table.Add({absl::StrCat(run.pid()), run.id(), FormatDuration(progress.elapsed_ns()),
               absl::StrCat(run.hz()), FormatCount(progress.summary().step_count()),
               FormatCount(progress.summary().failed_count()),
               FormatCount(progress.summary().lost_sample_count()),
               ValidUtf8(absl::StrJoin(run.series(), ",", name), 32),
               ValidUtf8(absl::StrJoin(run.command(), " "), 48)});
    for (const std::string& trouble : {progress.pending(), progress.export_problem()}) {
      if (!trouble.empty())
        absl::StrAppend(&troubles, "Run ", run.id(), ": ", Printable(trouble), "\n");
    }
  }
  std::cout << (table.empty() ? "Nothing is attached.\n" : table.Render("")) << troubles;
  return absl::OkStatus();
}

absl::Status Detach(const std::string& socket, const std::string& pid) {
  ASSIGN_OR_RETURN(const ProcessHandle target, OpenOperand(pid));
  ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Open(socket, /*may_serve_self=*/false));
  v1::ControlRequest request;
  request.mutable_detach();
  ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Call(request, std::array{target.fd()}));
  absl::Status outcome;
  for (const v1::Progress& progress : reply.attachments().attachments()) {
    std::cout << "Run " << progress.run().id() << " ended after "
              << FormatDuration(progress.elapsed_ns()) << ", with "
              << Plural(progress.summary().step_count(), "step") << ".\n";
    if (!progress.export_problem().empty()) Say(progress.export_problem());
    if (!progress.end().error().empty()) outcome.Update(absl::AbortedError(progress.end().error()));
  }
  return outcome;
}

}  // namespace

absl::StatusOr<ProcessHandle> OpenOperand(const std::string& pid) {
  int number = 0;
  if (!absl::SimpleAtoi(pid, &number) || number <= 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", pid, "' is not a PID; find the number with pgrep or ps"));
  }
  return ProcessHandle::Open(number);
}

int ListMain(std::span<const std::string> arguments) {
  std::string socket;
  FlagSet flags("stepscope list [OPTIONS]\n\nShows the daemon's attachments.");
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {}, [&](const auto&) { return ExitCodeOf(List(socket)); });
}

int DetachMain(std::span<const std::string> arguments) {
  std::string socket;
  FlagSet flags(
      "stepscope detach PID [OPTIONS]\n\nEnds the daemon's attachments to a process. The process "
      "goes on.");
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {"PID"},
                    [&](const auto& operands) { return ExitCodeOf(Detach(socket, operands[0])); });
}

}  // namespace stepscope
