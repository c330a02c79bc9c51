#include "tools/cli/local_recording.h"

#include <algorithm>

#include "base/command.h"
#include "base/status.h"
#include "tools/cli/progress_line.h"

namespace stepscope {
namespace {

// The last batch may need the symbols of a large program, and waits for the orchestrator.
constexpr int64_t kTimeToEndNs = 60 * kSecond;
// A signal after the job's end is often the twin of the one that ended it, so a daemon that is
// about to finish is not cut off.
constexpr int64_t kTimeToEndAfterASignalNs = 2 * kSecond;
constexpr int kFollowCheckMs = 200;

}  // namespace

absl::StatusOr<LocalRecording> LocalRecording::Start(const RecordOptions& options,
                                                     const ProcessHandle& target,
                                                     const SignalReader& signals) {
  IgnoreWriteSignals();
  const bool background = options.request.background();
  ASSIGN_OR_RETURN(DaemonLink link,
                   DaemonLink::Open(options.socket, /*may_serve_self=*/!background));
  LocalRecording recording{.link = std::move(link)};
  std::vector<int> descriptors = {target.fd()};
  if (!background || !options.output.empty()) {
    ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(options.output));
    descriptors.push_back(recording.file.emplace(std::move(file)).fd());
  }
  v1::ControlRequest request;
  *request.mutable_attach() = options.request;
  recording.link.InterruptOn(signals.fd());
  ASSIGN_OR_RETURN(const v1::ControlReply reply, recording.link.Call(request, descriptors));
  recording.progress = reply.progress();
  for (const std::string& warning : recording.progress.warnings()) Say(warning);
  return recording;
}

absl::Status LocalRecording::Follow(const RecordOptions& options, const ProcessHandle& target,
                                    bool shares_terminal, const SignalReader& signals,
                                    const std::function<bool(const signalfd_siginfo&)>& on_signal) {
  ProgressLine line(shares_terminal);
  // Time is counted in waits, so none passes while this command is itself suspended.
  int64_t waited_ns = 0;
  int64_t heard_ns = 0;
  int64_t deadline_ns = INT64_MAX;
  const auto end_within = [&](int64_t ns) { deadline_ns = std::min(deadline_ns, waited_ns + ns); };
  while (!progress.has_end()) {
    const int ready = FirstReadable({signals.fd(), link.fd()}, kFollowCheckMs);
    if (ready == signals.fd()) {
      if (deadline_ns != INT64_MAX) end_within(kTimeToEndAfterASignalNs);
      if (on_signal(signals.Read())) end_within(kTimeToEndNs);
    } else if (ready == link.fd()) {
      ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Receive());
      progress = reply.progress();
      heard_ns = waited_ns;
      if (!options.quiet) line.Show(progress);
    } else {
      waited_ns += kFollowCheckMs * kMillisecond;
      const int64_t duration_ns = options.request.duration_ns();
      if (target.exited() || (duration_ns != 0 && waited_ns > duration_ns))
        end_within(kTimeToEndNs);
      if (link.serves_self() || deadline_ns == INT64_MAX) continue;
      if (waited_ns - heard_ns > kDaemonSilenceNs) return DaemonSilentError();
      if (waited_ns > deadline_ns) {
        return absl::DeadlineExceededError(
            "the daemon has not finished the recording; it goes on writing, so read the file "
            "later");
      }
    }
  }
  const std::string& error = progress.end().error();
  return error.empty() ? absl::OkStatus() : absl::AbortedError(error);
}

}  // namespace stepscope
