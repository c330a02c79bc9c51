#include <iostream>

#include "base/command.h"
#include "base/status.h"
#include "tools/cli/commands.h"
#include "tools/cli/local_recording.h"
#include "tools/cli/process_operand.h"
#include "tools/cli/terminal_screen.h"
#include "tools/top/plain_lines.h"

namespace stepscope {
namespace {

class PlainDisplay final : public ProgressDisplay {
 public:
  explicit PlainDisplay(DaemonLink* link) : link_(link) {}

  void Show(const v1::Progress& progress) override {
    // The reader has gone, as `head` does.
    if (!(std::cout << lines_.News(progress) << std::flush)) link_->HangUp();
  }

 private:
  DaemonLink* link_;
  PlainLines lines_;
};

absl::Status Top(const RecordOptions& options, int32_t pid) {
  ASSIGN_OR_RETURN(const ProcessHandle target, ProcessHandle::Open(pid));
  const SignalReader signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM});
  ASSIGN_OR_RETURN(LocalRecording recording, LocalRecording::Start(options, target, signals));
  RETURN_IF_ERROR(recording.CommitIfNew());
  std::unique_ptr<ProgressDisplay> display = options.quiet ? nullptr : OpenTerminalScreen();
  RecordOptions ending = options;
  // The screen is gone at the end, so the report takes its place.
  ending.quiet = display == nullptr;
  if (display == nullptr) display = std::make_unique<PlainDisplay>(&recording.link);
  if (!options.quiet) display->Show(recording.progress);
  absl::Status outcome = recording.FollowUntilSignal(options, target, std::move(*display), signals);
  display.reset();
  if (!recording.file) return outcome;
  return ConcludeRecording(*recording.file, ending, outcome, /*job_has_failed=*/false, std::cout);
}

}  // namespace

int TopMain(std::span<const std::string> arguments) {
  RecordOptions options;
  options.request.set_live(true);
  FlagSet flags(
      "stepscope top PID [OPTIONS]\n\nShows a process's steps, busiest functions, threads and "
      "findings as they "
      "happen. Without a\nterminal it prints plain lines. In place of the PID, give a word of the "
      "command line.");
  options.AddTo(flags);
  return RunOnProcess(flags, arguments, [&](int32_t pid) { return ExitCodeOf(Top(options, pid)); });
}

}  // namespace stepscope
