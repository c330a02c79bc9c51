// run and attach.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <ranges>

#include "base/command.h"
#include "base/redaction.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/held_child.h"
#include "tools/cli/local_recording.h"
#include "tools/cli/process_operand.h"
#include "tools/cli/progress_line.h"
#include "tools/cli/record_options.h"
#include "tools/cli/remote_attach.h"
#include "tools/cli/signal_relay.h"
#include "tools/report/text_report.h"

namespace stepscope {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitNoCommand = 127;
constexpr size_t kMaxCommandWords = 64;
constexpr size_t kMaxWordBytes = 1024;
constexpr int kExitBySignal = 128;

// Ctrl-C, `timeout` and systemd are the usual ways to end a job that has no end of its own.
bool IsFailure(int exit_code) {
  return exit_code != 0 && exit_code != kExitBySignal + SIGINT &&
         exit_code != kExitBySignal + SIGTERM;
}

int Run(RecordOptions& options, const std::vector<std::string>& command) {
  const absl::StatusOr<std::string> program = FindProgram(command[0]);
  if (!program.ok()) {
    Say(program.status().message());
    return absl::IsNotFound(program.status()) ? kExitNoCommand : kExitCannotRun;
  }
  const auto is_output = [&](const std::string& word) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(word, ignored) &&
           std::filesystem::equivalent(word, options.output, ignored);
  };
  if (is_output(*program) || std::ranges::any_of(command, is_output)) {
    Say(absl::StrCat("the recording would replace ", options.output,
                     ", which the command uses; give -o another file"));
    return kExitUsage;
  }
  v1::Launch& launch = *options.request.mutable_launch();
  // Before the words are cut, since half a secret might not be recognised.
  for (const std::string& word : Redaction().Apply(command) | std::views::take(kMaxCommandWords))
    launch.add_command(ValidUtf8(word, kMaxWordBytes));
  const auto is_window = [](const v1::Series& series) {
    return series.kind() == v1::Series::KIND_WINDOW;
  };
  if (!std::ranges::all_of(options.request.series(), is_window)) {
    for (const std::string& file : ExpectedFiles(*program, command))
      launch.add_expected_files(file);
  }
  absl::StatusOr<HeldChild> child = HeldChild::Fork(*program, command);
  if (!child.ok()) return ExitCodeOf(child.status());

  const SignalRelay relay(child->process().pid());
  const SignalReader& signals = relay.signals();
  const auto pass_on = [&](const signalfd_siginfo& signal) {
    relay.PassOn(signal);
    return false;
  };
  absl::StatusOr<LocalRecording> recording =
      LocalRecording::Start(options, child->process(), signals);
  if (absl::IsCancelled(recording.status())) {
    child->Wait();
    return kExitBySignal + static_cast<int>(signals.Read().ssi_signo);
  }
  const bool goes_without = absl::IsDeadlineExceeded(recording.status());
  if (goes_without)
    Say(absl::StrCat("running the job with no profile, since ", recording.status().message()));
  const absl::Status released =
      recording.ok() || goes_without ? child->Release() : recording.status();
  if (!released.ok()) {
    Say(released.message());
    child->Wait();
    return recording.ok() || goes_without ? kExitCannotRun : kExitFailure;
  }
  absl::Status outcome;
  if (recording.ok()) {
    outcome = recording->CommitIfNew();
    if (!outcome.ok()) recording->link.HangUp();
    outcome.Update(recording->Follow(options, child->process(),
                                     ProgressLine(isatty(STDOUT_FILENO) == 1), signals, pass_on));
  }
  while (FirstReadable({child->process().fd(), signals.fd()}, -1) == signals.fd())
    pass_on(signals.Read());
  const int exit_code = child->Wait();
  if (!recording.ok()) return exit_code != 0 ? exit_code : kExitFailure;
  if (auto& file = recording->file)
    outcome = ConcludeRecording(*file, options, outcome, IsFailure(exit_code), std::cerr);
  const int own_code = ExitCodeOf(outcome);
  return exit_code != 0 ? exit_code : own_code;
}

// No one will be there to see how the run ends, so the old file is kept in any case.
absl::Status LeaveInBackground(LocalRecording& recording) {
  if (std::optional<OutputFile>& file = recording.file; file && file->would_replace()) {
    ASSIGN_OR_RETURN(const std::string name, file->KeepOldFile());
    Say("the file that was there is now " + name);
    RETURN_IF_ERROR(file->Commit());
  }
  const v1::Run& run = recording.progress.run();
  std::cout << "Run " << run.id() << " is recording process " << run.pid()
            << ". End it with: stepscope detach " << run.pid() << "\n";
  if (recording.progress.kept())
    std::cout << "Get its recording with: stepscope fetch " << run.id() << " -o FILE\n";
  return absl::OkStatus();
}

absl::Status Attach(const RecordOptions& options, int32_t pid) {
  ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Open(pid));
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  ASSIGN_OR_RETURN(LocalRecording recording, LocalRecording::Start(options, target, signals));
  RETURN_IF_ERROR(recording.CommitIfNew());
  if (options.request.background()) return LeaveInBackground(recording);
  absl::Status outcome = recording.FollowUntilSignal(
      options, target, ProgressLine(/*shares_terminal=*/false), signals);
  if (!recording.file) return outcome;
  return ConcludeRecording(*recording.file, options, outcome, /*job_has_failed=*/false, std::cout);
}

// What attach and diagnose do with a process. They take these options beside those of run.
int AttachCommand(FlagSet& flags, std::span<const std::string> arguments, RecordOptions& options) {
  bool background = false;
  flags.AddSwitch("--background", "leave the attachment to the daemon, until detach", &background);
  FleetOptions fleet;
  fleet.AddNodeTo(flags);
  const auto is_remote = [&] { return !fleet.node.empty(); };
  const auto attach = [&](int32_t pid) {
    options.request.set_background(background);
    if (is_remote()) return ExitCodeOf(AttachOnNode(fleet, options, pid));
    const absl::Status unused = fleet.CheckUnused();
    return ExitCodeOf(unused.ok() ? Attach(options, pid) : unused);
  };
  return RunOnProcess(flags, arguments, attach, is_remote);
}

}  // namespace

absl::Status ConcludeRecording(OutputFile& file, const RecordOptions& options, absl::Status outcome,
                               bool job_has_failed, std::ostream& out) {
  if (!file.would_replace() || (outcome.ok() && !job_has_failed)) outcome.Update(file.Commit());
  const bool keeps_old = file.would_replace();
  const absl::StatusOr<std::string> name = keeps_old ? file.KeepAsFailed() : options.output;
  if (!name.ok()) return name.status();
  RecordingFile recording(*name, file.Reopen());
  RunData run;
  if (!options.quiet && run.Load(recording.source()).ok() &&
      (outcome.ok() || run.outline().summary().step_count() > 0)) {
    out << TextReport(run) << "\n"
        << (name->empty()
                ? "Add -o FILE to keep the recording, for single steps, JSON and flame graphs."
                : absl::StrCat("One step in full: stepscope report ", Printable(*name),
                               " --step-index N"))
        << '\n'
        << std::flush;
  }
  if (keeps_old)
    Say(absl::StrCat("the run failed, so ", options.output, " is unchanged; the new recording is ",
                     *name));
  return outcome;
}

int RunMain(std::span<const std::string> arguments) {
  RecordOptions options;
  FlagSet flags(
      "stepscope run [OPTIONS] -- COMMAND...\n\nProfiles a command and its children, and passes on "
      "its "
      "signals and exit status.\nThe report goes to standard error.",
      /*command_follows=*/true);
  options.AddTo(flags);
  return RunCommand(flags, arguments, {"COMMAND..."},
                    [&](const auto& command) { return Run(options, command); });
}

int AttachMain(std::span<const std::string> arguments) {
  RecordOptions options;
  FlagSet flags(
      "stepscope attach PID [OPTIONS]\n\nProfiles a running process and its children, until "
      "--duration, "
      "Ctrl-C or its end.\nIn place of the PID, give a word of its command line, such as "
      "train.py.");
  options.AddTo(flags);
  return AttachCommand(flags, arguments, options);
}

int DiagnoseMain(std::span<const std::string> arguments) {
  const bool has_command = std::ranges::count(arguments, "--") > 0;
  RecordOptions options;
  options.request.set_diagnostic(true);
  FlagSet flags(
      "stepscope diagnose [OPTIONS] PID | -- COMMAND...\n\nAs attach or run, and says which stage "
      "of a pipeline limits its "
      "throughput.\nEach --step or --loop is a stage, in order. Without any, the stages are "
      "discovered.",
      /*command_follows=*/has_command);
  options.AddTo(flags);
  if (has_command) {
    return RunCommand(flags, arguments, {"COMMAND..."},
                      [&](const auto& command) { return Run(options, command); });
  }
  return AttachCommand(flags, arguments, options);
}

}  // namespace stepscope
