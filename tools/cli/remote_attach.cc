#include "tools/cli/remote_attach.h"

#include <atomic>
#include <iostream>
#include <thread>

#include "base/clock.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/output_file.h"
#include "tools/cli/progress_line.h"

namespace stepscope {
namespace {

constexpr int kPollMs = 500;
// A batch is due every second. The run may well go on meanwhile, into the node's spool.
constexpr int64_t kWorryingSilenceNs = 10 * kSecond;
constexpr int64_t kLongestSilenceNs = 60 * kSecond;

// A signal cancels the fleet's calls, except for the first while a run is followed.
class Interruptions {
 public:
  Interruptions(const SignalReader* signals, Fleet* fleet)
      : thread_([=, this] {
          while (FirstReadable({done_.fd(), signals->fd()}, -1) == signals->fd()) {
            signals->Read();
            is_following_.exchange(false) ? end_wanted_.Raise() : fleet->Cancel();
          }
        }) {}
  ~Interruptions() { done_.Raise(); }

  void set_following(bool following) { is_following_ = following; }
  bool AwaitEndWanted(int timeout_ms) const { return WaitReadable(end_wanted_.fd(), timeout_ms); }

 private:
  const Latch done_;
  const Latch end_wanted_;
  std::atomic<bool> is_following_ = false;  // Orders nothing else.
  std::jthread thread_;
};

// Returns once the orchestrator has the run's end.
absl::StatusOr<v1::RunEnd> FollowRemote(Fleet& fleet, const v1::Run& run, bool quiet,
                                        const Interruptions& interruptions) {
  ProgressLine line(/*shares_terminal=*/false);
  v1::Progress latest;
  bool is_ending = false;
  for (int64_t heard_ns = MonotonicNow();;) {
    const absl::StatusOr<v1::Progress> progress = fleet.ProgressOf(run.id());
    if (!progress.ok() && !absl::IsUnavailable(progress.status())) return progress.status();
    if (progress.ok() && progress->has_end()) return progress->end();
    if (progress.ok() && progress->summary().batch_count() > latest.summary().batch_count()) {
      heard_ns = MonotonicNow();
      latest = *progress;
    }
    const std::string trouble =
        progress.ok() ? "the node has stopped sending; check its stepscoped with stepscope nodes"
                      : std::string(progress.status().message());
    if (MonotonicNow() - heard_ns > kLongestSilenceNs) return absl::UnavailableError(trouble);
    if (MonotonicNow() - heard_ns > kWorryingSilenceNs) latest.set_export_problem(trouble);
    if (!quiet) line.Show(latest);
    if (is_ending) {
      std::this_thread::sleep_for(std::chrono::milliseconds(kPollMs));
    } else if (interruptions.AwaitEndWanted(kPollMs)) {
      is_ending = true;
      absl::Status status = fleet.Detach(run.pid(), run.id()).status();
      if (!status.ok() && !absl::IsNotFound(status)) return status;
    }
  }
}

}  // namespace

absl::Status AttachOnNode(const FleetOptions& fleet_options, const RecordOptions& options,
                          int32_t pid) {
  const bool background = options.request.background();
  if (background && !options.output.empty()) {
    return absl::InvalidArgumentError(
        "a node cannot write to a file of this host; leave out -o, and use stepscope fetch later");
  }
  const SignalReader signals({SIGHUP, SIGINT, SIGTERM});
  IgnoreWriteSignals();
  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> fleet, Fleet::Connect(fleet_options));
  ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(options.output));
  Interruptions interruptions(&signals, fleet.get());
  // A token that may not read would leave a run behind that it cannot follow.
  if (!background) RETURN_IF_ERROR(fleet->ProgressOf("-").status());
  const absl::StatusOr<v1::Progress> started = fleet->Attach(pid, options.request);
  if (absl::IsCancelled(started.status()))
    return absl::CancelledError(
        "interrupted, though the node may have obeyed; see stepscope list --node");
  RETURN_IF_ERROR(started.status());
  for (const std::string& warning : started->warnings()) Say(warning);
  const std::string run = Printable(started->run().id());
  const std::string node = Printable(fleet_options.node);
  const std::string detach = absl::StrCat("stepscope detach ", pid, " --node ", node);
  const std::string fetch = absl::StrCat("stepscope fetch ", run, " --node ", node, " -o FILE");
  if (background) {
    std::cout << "Run " << run << " is recording process " << pid << " on " << node
              << ". End it with: " << detach << "\nGet its recording with: " << fetch << "\n";
    return absl::OkStatus();
  }
  interruptions.set_following(true);
  const absl::StatusOr<v1::RunEnd> end =
      FollowRemote(*fleet, started->run(), options.quiet, interruptions);
  interruptions.set_following(false);
  if (!end.ok())
    return WithRemedy(end.status(), absl::StrCat("run ", run, " may still go on, until ", detach));
  if (const absl::Status status = fleet->Fetch(started->run().id(), UniqueFd(dup(file.fd())));
      !status.ok())
    return WithRemedy(status, "get the run with " + fetch);
  return ConcludeRecording(
      file, options, end->error().empty() ? absl::OkStatus() : absl::AbortedError(end->error()),
      /*job_has_failed=*/false, std::cout);
}

}  // namespace stepscope
