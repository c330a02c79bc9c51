#ifndef STEPSCOPE_TOOLS_CLI_LOCAL_RECORDING_H_
#define STEPSCOPE_TOOLS_CLI_LOCAL_RECORDING_H_

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "base/signals.h"
#include "collector/process/procfs.h"
#include "tools/cli/daemon_link.h"
#include "tools/cli/output_file.h"
#include "tools/cli/progress_display.h"
#include "tools/cli/record_options.h"

namespace stepscope {

// A run that this command has asked of the daemon, or of the daemon's code in this process.
struct LocalRecording {
  // Returns kCancelled if a signal comes first, and kDeadlineExceeded if the daemon does not
  // answer.
  static absl::StatusOr<LocalRecording> Start(const RecordOptions& options,
                                              const ProcessHandle& target,
                                              const SignalReader& signals);

  // Shows progress until the run has ended. `on_signal` returns whether it has asked for that end.
  // Once the end is due, the daemon gets only so long.
  absl::Status Follow(const RecordOptions& options, const ProcessHandle& target,
                      ProgressDisplay&& display, const SignalReader& signals,
                      const std::function<bool(const signalfd_siginfo&)>& on_signal);
  // Likewise, where any signal ends the run.
  absl::Status FollowUntilSignal(const RecordOptions& options, const ProcessHandle& target,
                                 ProgressDisplay&& display, const SignalReader& signals);
  // With nothing to lose, a recording takes its name at once, so that it can be read as it grows.
  absl::Status CommitIfNew();

  std::optional<OutputFile> file;
  DaemonLink link;
  v1::Progress progress;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_LOCAL_RECORDING_H_
