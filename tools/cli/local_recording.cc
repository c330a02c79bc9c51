#include "tools/cli/local_recording.h"

#include <algorithm>

#include <unistd.h>
#include "base/command.h"
#include "base/installation.h"
#include "base/status.h"
#include "base/text.h"
#include "collector/bpf/kernel_probes.h"
#include "render/phrases.h"
#include "tools/cli/own_service.h"

namespace stepscope {
namespace {

// The last batch may need the symbols of a large program, and waits for the orchestrator.
constexpr int64_t kTimeToEndNs = 60 * kSecond;
// A signal after the job's end is often the twin of the one that ended it, so a daemon that is
// about to finish is not cut off.
constexpr int64_t kTimeToEndAfterASignalNs = 2 * kSecond;
constexpr int kFollowCheckMs = 200;

bool HasWarning(const v1::Progress& progress, v1::Notice::Code code) {
  return std::ranges::count(progress.typed_warnings(), code, &v1::Notice::code) > 0;
}

// BPF may also be missing for a reason that no right would mend.
bool LacksRights(const v1::Progress& progress) {
  return geteuid() != 0 &&
         std::ranges::any_of(progress.typed_warnings(), [](const v1::Notice& notice) {
           return notice.code() == v1::Notice::CODE_NO_BPF &&
                  notice.detail() == KernelProbes::kLacksRights;
         });
}

// A daemon keeps to Yama's limit, so only sudo gives the target's memory.
std::string MissingRights(const v1::Progress& progress) {
  const bool lacks_memory = HasWarning(progress, v1::Notice::CODE_NO_PROCESS_MEMORY);
  std::vector<std::string> losses = {"most step boundaries are sampled",
                                     "named steps are not seen"};
  if (HasWarning(progress, v1::Notice::CODE_NO_KERNEL_FRAMES))
    losses.emplace_back("kernel frames are missing");
  if (lacks_memory) losses.emplace_back("Python has no frames");
  return absl::StrCat("without BPF, which needs root, ", Listed(losses), "; to get them, run: ",
                      lacks_memory ? CommandAsRoot(absl::StrCat("attach ", progress.run().pid()))
                                   : CommandThatStartsDaemon());
}

}  // namespace

absl::StatusOr<LocalRecording> LocalRecording::Start(const RecordOptions& options,
                                                     const ProcessHandle& target,
                                                     const SignalReader& signals) {
  IgnoreWriteSignals();
  const bool background = options.request.background();
  ASSIGN_OR_RETURN(DaemonLink link, background ? DaemonLink::Connect(options.socket)
                                               : ConnectOrServeSelf(options.socket));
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
  if (recording.link.serves_self() && LacksRights(recording.progress)) {
    Say(MissingRights(recording.progress));
  } else {
    for (const std::string& warning : recording.progress.warnings()) Say(warning);
  }
  return recording;
}

absl::Status LocalRecording::Follow(const RecordOptions& options, const ProcessHandle& target,
                                    ProgressDisplay&& display, const SignalReader& signals,
                                    const std::function<bool(const signalfd_siginfo&)>& on_signal) {
  // Time is counted in waits, so none passes while this command is itself suspended.
  int64_t waited_ns = 0;
  int64_t heard_ns = 0;
  int64_t deadline_ns = INT64_MAX;
  const auto end_within = [&](int64_t ns) { deadline_ns = std::min(deadline_ns, waited_ns + ns); };
  while (!progress.has_end()) {
    const int ready =
        FirstReadable({signals.fd(), link.fd(), deadline_ns == INT64_MAX ? display.input_fd() : -1},
                      kFollowCheckMs);
    if (ready == signals.fd()) {
      if (deadline_ns != INT64_MAX) end_within(kTimeToEndAfterASignalNs);
      if (on_signal(signals.Read())) end_within(kTimeToEndNs);
    } else if (ready == link.fd()) {
      ASSIGN_OR_RETURN(const v1::ControlReply reply, link.Receive());
      progress = reply.progress();
      heard_ns = waited_ns;
      if (!options.quiet) display.Show(progress);
    } else if (ready >= 0) {
      if (!display.OnInput()) continue;
      link.HangUp();
      end_within(kTimeToEndNs);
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

absl::Status LocalRecording::FollowUntilSignal(const RecordOptions& options,
                                               const ProcessHandle& target,
                                               ProgressDisplay&& display,
                                               const SignalReader& signals) {
  return Follow(options, target, std::move(display), signals, [this](const signalfd_siginfo&) {
    link.HangUp();
    return true;
  });
}

absl::Status LocalRecording::CommitIfNew() {
  return file && !file->would_replace() ? file->Commit() : absl::OkStatus();
}

}  // namespace stepscope
