// list, detach and fetch.
#include <pwd.h>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/output_file.h"
#include "tools/cli/record_options.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

// "alice", "alice (STEPSCOPE)" or "rule training".
std::string StartedBy(const v1::Run& run) {
  if (run.origin() == v1::ORIGIN_RULE) return "rule " + ValidUtf8(run.trigger(), 24);
  const passwd* user = getpwuid(run.owner_uid());
  return absl::StrCat(user == nullptr ? absl::StrCat(run.owner_uid()) : user->pw_name,
                      run.origin() == v1::ORIGIN_ENVIRONMENT ? " (STEPSCOPE)" : "");
}

std::string CommandOf(const v1::Run& run) {
  return ValidUtf8(absl::StrJoin(run.command(), " "), 48);
}

std::string LocalTime(int64_t unix_ns) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixNanos(unix_ns), absl::LocalTimeZone());
}

std::string History(const v1::AttachmentList& list) {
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

absl::Status List(const std::string& socket) {
  ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Open(socket, /*may_serve_self=*/false));
  v1::ControlRequest request;
  request.mutable_list();
  ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Call(request, {}));
  Table table(
      {">PID", "RUN", "BY", ">AGE", ">HZ", ">STEPS", ">FAILED", ">LOST", "STEP NAMES", "COMMAND"});
  std::string troubles;
  for (const v1::Progress& progress : reply.attachments().attachments()) {
    const v1::Run& run = progress.run();
    const auto name = [](std::string* out, const v1::Series& series) {
      out->append(series.name());
    };
    table.Add({absl::StrCat(run.pid()), run.id(), StartedBy(run),
               FormatDuration(progress.elapsed_ns()), absl::StrCat(progress.hz()),
               FormatCount(progress.summary().step_count()),
               FormatCount(progress.summary().failed_count()),
               FormatCount(progress.summary().lost_sample_count()),
               ValidUtf8(absl::StrJoin(run.series(), ",", name), 32), CommandOf(run)});
    for (const std::string& trouble : {progress.pending(), progress.export_problem()}) {
      if (!trouble.empty())
        absl::StrAppend(&troubles, "Run ", run.id(), ": ", Printable(trouble), "\n");
    }
  }
  std::cout << (table.empty() ? "Nothing is attached.\n" : table.Render("")) << troubles
            << History(reply.attachments());
  return absl::OkStatus();
}

absl::Status Detach(const std::string& socket, const std::string& pid, const std::string& run_id) {
  ASSIGN_OR_RETURN(const ProcessHandle target, OpenOperand(pid));
  ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Open(socket, /*may_serve_self=*/false));
  v1::ControlRequest request;
  request.mutable_detach()->set_run_id(ValidUtf8(run_id, 64));
  ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Call(request, std::array{target.fd()}));
  absl::Status outcome;
  for (const v1::Progress& progress : reply.attachments().attachments()) {
    std::cout << "Run " << progress.run().id() << " ended after "
              << FormatDuration(progress.elapsed_ns()) << ", with "
              << Plural(progress.summary().step_count(), "step") << ".\n";
    if (progress.kept()) {
      std::cout << "Get its recording with: stepscope fetch " << progress.run().id()
                << " -o FILE\n";
    }
    if (!progress.export_problem().empty()) Say(progress.export_problem());
    if (!progress.end().error().empty()) outcome.Update(absl::AbortedError(progress.end().error()));
  }
  return outcome;
}

absl::Status Fetch(const std::string& socket, const std::string& run_id, const std::string& path) {
  ASSIGN_OR_RETURN(DaemonLink link, DaemonLink::Open(socket, /*may_serve_self=*/false));
  v1::ControlRequest request;
  request.mutable_fetch()->set_run_id(ValidUtf8(run_id, 64));
  std::vector<UniqueFd> received;
  RETURN_IF_ERROR(link.Call(request, {}, &received).status());
  received.resize(1);
  ASSIGN_OR_RETURN(OutputFile out, OutputFile::Create(path));
  std::string block(1 << 20, '\0');
  for (size_t count = block.size(); count == block.size();) {
    ASSIGN_OR_RETURN(count, ReadUpTo(received[0].get(), block.data(), block.size()));
    if (const absl::Status written = WriteAll(out.fd(), {block.data(), count}); !written.ok()) {
      return WithRemedy(written, "make room, or give -o a file elsewhere");
    }
  }
  RETURN_IF_ERROR(out.Commit());
  Say(absl::StrCat("read it with: stepscope report ", path));
  return absl::OkStatus();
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
  FlagSet flags(
      "stepscope list [OPTIONS]\n\nShows the daemon's attachments, and the latest recordings that "
      "it has kept.");
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {}, [&](const auto&) { return ExitCodeOf(List(socket)); });
}

int FetchMain(std::span<const std::string> arguments) {
  std::string socket;
  std::string output;
  FlagSet flags(
      "stepscope fetch RUN [OPTIONS]\n\nCopies a recording that the daemon has kept, as far as it "
      "has got.");
  flags.AddString("-o, --output FILE", "write there, replacing any file (RUN.steps)", &output);
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {"RUN"}, [&](const auto& operands) {
    return ExitCodeOf(Fetch(socket, operands[0], output.empty() ? operands[0] + ".steps" : output));
  });
}

int DetachMain(std::span<const std::string> arguments) {
  std::string socket;
  FlagSet flags(
      "stepscope detach PID [OPTIONS]\n\nEnds the daemon's attachments to a process. The process "
      "goes on.");
  std::string run_id;
  flags.AddString("--run RUN", "end only this one", &run_id);
  AddSocketFlag(flags, &socket);
  return RunCommand(flags, arguments, {"PID"}, [&](const auto& operands) {
    return ExitCodeOf(Detach(socket, operands[0], run_id));
  });
}

}  // namespace stepscope
