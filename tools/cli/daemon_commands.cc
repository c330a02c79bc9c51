// list, detach, fetch and nodes.
#include <pwd.h>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/fleet.h"
#include "tools/cli/output_file.h"
#include "tools/cli/process_operand.h"
#include "tools/cli/record_options.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

// The daemon that a command is for: this host's, or a node's.
struct Where {
  void AddTo(FlagSet& flags) {
    AddSocketFlag(flags, &socket);
    fleet.AddNodeTo(flags);
  }
  bool is_remote() const { return !fleet.node.empty(); }
  absl::StatusOr<v1::ControlReply> Call(const v1::ControlRequest& request,
                                        std::span<const int> descriptors = {},
                                        std::vector<UniqueFd>* received = nullptr) const {
    RETURN_IF_ERROR(fleet.CheckUnused());
    ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Connect(socket));
    return link.Call(request, descriptors, received);
  }

  std::string socket;
  FleetOptions fleet;
};

// "alice", "alice (STEPSCOPE)" or "rule training". A node's users have other names here.
std::string StartedBy(const v1::Run& run, bool is_remote = false) {
  if (run.origin() == v1::ORIGIN_ORCHESTRATOR)
    return run.trigger().empty() ? "orchestrator" : "token " + ValidUtf8(run.trigger(), 24);
  if (run.origin() == v1::ORIGIN_RULE) return "rule " + ValidUtf8(run.trigger(), 24);
  const passwd* user = is_remote ? nullptr : getpwuid(run.owner_uid());
  return absl::StrCat(user == nullptr ? absl::StrCat(run.owner_uid()) : user->pw_name,
                      run.origin() != v1::ORIGIN_ENVIRONMENT ? ""
                      : run.diagnostic()                     ? " (diagnostic mode)"
                                                             : " (STEPSCOPE)");
}

std::string CommandOf(const v1::Run& run) {
  return ValidUtf8(absl::StrJoin(run.command(), " "), 48);
}

std::string LocalTime(int64_t unix_ns) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixNanos(unix_ns), absl::LocalTimeZone());
}

std::string PastRunsText(const v1::AttachmentList& list) {
  Table table({">PID", "RUN", "BY", "STARTED", ">SIZE", "COMMAND"});
  for (const v1::KeptRecording& kept : list.recordings()) {
    const v1::Run& run = kept.run();
    table.Add({absl::StrCat(run.pid()), run.id(), StartedBy(run), LocalTime(run.start_unix_ns()),
               FormatBytes(kept.bytes()), CommandOf(run)});
  }
  std::string text =
      table.empty() ? "" : "\nEnded, and kept for stepscope fetch RUN -o FILE\n" + table.Render();
  if (!list.mishaps().empty()) text += "\nLatest errors\n";
  for (const v1::Mishap& mishap : list.mishaps()) {
    absl::StrAppend(&text, "  ", LocalTime(mishap.time_unix_ns()), "  process ", mishap.pid(), ", ",
                    Printable(mishap.error()), "\n");
  }
  return text;
}

absl::StatusOr<v1::AttachmentList> AskForList(const Where& where) {
  if (where.is_remote()) {
    ASSIGN_OR_RETURN(const auto fleet, Fleet::Connect(where.fleet));
    return fleet->List();
  }
  v1::ControlRequest request;
  request.mutable_list();
  ASSIGN_OR_RETURN(const v1::ControlReply reply, where.Call(request));
  return reply.attachments();
}

absl::Status List(const Where& where) {
  ASSIGN_OR_RETURN(const v1::AttachmentList list, AskForList(where));
  Table table(
      {">PID", "RUN", "BY", ">AGE", ">HZ", ">STEPS", ">FAILED", ">LOST", "STEP NAMES", "COMMAND"});
  std::string troubles;
  for (const v1::Progress& progress : list.attachments()) {
    const v1::Run& run = progress.run();
    const auto name = [](std::string* out, const v1::Series& series) {
      out->append(series.name());
    };
    table.Add({absl::StrCat(run.pid()), run.id(), StartedBy(run, where.is_remote()),
               FormatDuration(progress.elapsed_ns()), absl::StrCat(progress.hz()),
               FormatCount(progress.summary().step_count()),
               FormatCount(progress.summary().failed_count()),
               FormatCount(progress.summary().lost_sample_count()),
               ValidUtf8(absl::StrJoin(run.series(), ",", name), 32), CommandOf(run)});
    for (const std::string& trouble :
         {progress.pending(), progress.alert(), progress.export_problem()}) {
      // The spool's trouble is every run's, with counts that may differ, and is said once below.
      if (!trouble.empty() && !list.export_problem().starts_with(trouble.substr(0, 32)))
        absl::StrAppend(&troubles, "Run ", run.id(), ": ", Printable(trouble), "\n");
    }
  }
  if (!list.export_problem().empty())
    absl::StrAppend(&troubles, "All runs: ", Printable(list.export_problem()), "\n");
  std::cout << (table.empty() ? "Nothing is attached.\n" : table.Render("")) << troubles
            << PastRunsText(list);
  return absl::OkStatus();
}

absl::StatusOr<v1::AttachmentList> AskToDetach(const Where& where, int32_t pid,
                                               const std::string& run_id) {
  if (where.is_remote()) {
    ASSIGN_OR_RETURN(const auto fleet, Fleet::Connect(where.fleet));
    return fleet->Detach(pid, run_id);
  }
  ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Open(pid));
  v1::ControlRequest request;
  request.mutable_detach()->set_run_id(run_id);
  ASSIGN_OR_RETURN(const v1::ControlReply reply, where.Call(request, std::array{target.fd()}));
  return reply.attachments();
}

absl::Status Detach(const Where& where, int32_t pid, const std::string& run_id) {
  ASSIGN_OR_RETURN(const v1::AttachmentList ended, AskToDetach(where, pid, ValidUtf8(run_id, 64)));
  absl::Status outcome;
  for (const v1::Progress& progress : ended.attachments()) {
    std::cout << "Run " << Printable(progress.run().id()) << " ended after "
              << FormatDuration(progress.elapsed_ns()) << ", with "
              << Plural(progress.summary().step_count(), "step") << ".\n";
    if (progress.kept() && !where.is_remote()) {
      std::cout << "Get its recording with: stepscope fetch " << progress.run().id()
                << " -o FILE\n";
    }
    if (!progress.export_problem().empty()) Say(progress.export_problem());
    if (!progress.end().error().empty()) outcome.Update(absl::AbortedError(progress.end().error()));
  }
  return outcome;
}

absl::Status CopyRun(const Where& where, const std::string& run_id, const OutputFile& out) {
  if (where.is_remote() || where.fleet.client != ClientOptions()) {
    ASSIGN_OR_RETURN(const auto fleet, Fleet::Connect(where.fleet));
    return fleet->Fetch(run_id, UniqueFd(dup(out.fd())));
  }
  v1::ControlRequest request;
  request.mutable_fetch()->set_run_id(run_id);
  std::vector<UniqueFd> received;
  RETURN_IF_ERROR(where.Call(request, {}, &received).status());
  received.resize(1);
  const absl::Status copied = CopyAll(received[0].get(), out.fd());
  return copied.ok() ? copied : WithRemedy(copied, "make room, or give -o a file elsewhere");
}

absl::Status Fetch(const Where& where, const std::string& run_id, const std::string& path) {
  ASSIGN_OR_RETURN(OutputFile out, OutputFile::Create(path));
  RETURN_IF_ERROR(CopyRun(where, ValidUtf8(run_id, 64), out));
  RETURN_IF_ERROR(out.Commit());
  Say(absl::StrCat("read it with: stepscope report ", path));
  return absl::OkStatus();
}

absl::Status Nodes(const FleetOptions& options) {
  ASSIGN_OR_RETURN(const auto fleet, Fleet::Connect(options));
  ASSIGN_OR_RETURN(const std::string table, fleet->NodesTable());
  std::cout << table;
  return absl::OkStatus();
}

}  // namespace

int NodesMain(std::span<const std::string> arguments) {
  FleetOptions options;
  FlagSet flags("stepscope nodes [OPTIONS]\n\nShows the daemons that an orchestrator knows.");
  options.AddTo(flags);
  return RunCommand(flags, arguments, {}, [&](const auto&) { return ExitCodeOf(Nodes(options)); });
}

int ListMain(std::span<const std::string> arguments) {
  Where where;
  FlagSet flags(
      "stepscope list [OPTIONS]\n\nShows the daemon's attachments, and the latest recordings that "
      "it has kept.");
  where.AddTo(flags);
  return RunCommand(flags, arguments, {}, [&](const auto&) { return ExitCodeOf(List(where)); });
}

int FetchMain(std::span<const std::string> arguments) {
  Where where;
  std::string output;
  FlagSet flags(
      "stepscope fetch RUN [OPTIONS]\n\nCopies a recording that the daemon has kept, as far as it "
      "has got. With\n--orchestrator or --node, it copies any run that the orchestrator has.");
  flags.AddString("-o, --output FILE", "write there, replacing any file (RUN.steps)", &output);
  where.AddTo(flags);
  return RunCommand(flags, arguments, {"RUN"}, [&](const auto& operands) {
    return ExitCodeOf(Fetch(where, operands[0], output.empty() ? operands[0] + ".steps" : output));
  });
}

int DetachMain(std::span<const std::string> arguments) {
  Where where;
  FlagSet flags(
      "stepscope detach PID [OPTIONS]\n\nEnds the daemon's attachments to a process. The process "
      "goes on.");
  std::string run_id;
  flags.AddString("--run RUN", "end only this one", &run_id);
  where.AddTo(flags);
  return RunOnProcess(
      flags, arguments, [&](int32_t pid) { return ExitCodeOf(Detach(where, pid, run_id)); },
      [&] { return where.is_remote(); });
}

}  // namespace stepscope
