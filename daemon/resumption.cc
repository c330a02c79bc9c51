#include "daemon/resumption.h"

#include "base/clock.h"
#include "base/systemd.h"

namespace stepscope {
namespace {

struct Ending {
  v1::RunEnd::Reason reason;
  std::string error;
};

// Nothing if the run goes on.
std::optional<Ending> TryToResume(Attachments& attachments, const v1::SavedAttachment& saved,
                                  UniqueFd file) {
  const v1::Run& run = saved.run();
  if (!saved.request().background()) {
    return Ending{v1::RunEnd::REASON_ERROR,
                  "the daemon died during the run; one with --background would have gone on"};
  }
  absl::StatusOr<ProcessHandle> target = ProcessHandle::Open(run.pid());
  const std::optional<ProcStat> stat = ReadStat(run.pid());
  if (!target.ok() || run.boot_id() != BootId() || !stat ||
      stat->start_ticks != saved.process_start_ticks()) {
    return Ending{v1::RunEnd::REASON_TARGET_EXITED};
  }
  const int64_t duration_ns = saved.request().duration_ns();
  if (duration_ns != 0 &&
      MonotonicNow() + run.unix_offset_ns() - run.start_unix_ns() >= duration_ns) {
    return Ending{v1::RunEnd::REASON_DURATION_ELAPSED};
  }
  if (!attachments.setup()->config.StillWants(run.origin(), run.trigger(), saved.request())) {
    return Ending{v1::RunEnd::REASON_DETACHED};
  }
  const absl::Status status = attachments.Resume(*std::move(target), saved, std::move(file));
  if (status.ok()) return std::nullopt;
  if (absl::IsNotFound(status)) return Ending{v1::RunEnd::REASON_TARGET_EXITED};
  return Ending{
      absl::IsPermissionDenied(status) ? v1::RunEnd::REASON_FORBIDDEN : v1::RunEnd::REASON_ERROR,
      absl::StrCat("not resumed after a restart: ", status.message())};
}

void Close(Attachments& attachments, const v1::SavedAttachment& saved, const Ending& ending,
           UniqueFd file) {
  const v1::Run& run = saved.run();
  Log(ending.error.empty() ? Severity::kInfo : Severity::kWarning,
      absl::StrCat("run ", run.id(), " of process ", run.pid(), " is over: ",
                   ending.error.empty() ? v1::RunEnd::Reason_Name(ending.reason) : ending.error));
  if (!ending.error.empty()) {
    attachments.mishaps().Add(FromSaved(saved.rights()), run.pid(),
                              absl::StrCat("run ", run.id(), ": ", ending.error));
  }
  const v1::Batch last = LastBatchOf(saved, ending.reason, ending.error, ReadClock(CLOCK_REALTIME));
  RunOutputs outputs(attachments.state(), attachments.setup().get(), std::move(file));
  for (const auto& sink : outputs.Open(saved).value_or(Attachment::Sinks()))
    sink->Write(last).IgnoreError();
  RunOutputs::Forget(*attachments.state(), run.id());
}

}  // namespace

void ResumeSaved(Attachments& attachments, std::map<std::string, UniqueFd> files) {
  for (const absl::StatusOr<v1::SavedAttachment>& saved : attachments.state()->saved.Load()) {
    if (!saved.ok()) {
      Log(Severity::kWarning, saved.status().message());
      continue;
    }
    auto held = files.extract(saved->run().id());
    UniqueFd file = held ? std::move(held.mapped()) : UniqueFd();
    if (const std::optional<Ending> ending = TryToResume(attachments, *saved, file.Duplicate())) {
      Close(attachments, *saved, *ending, std::move(file));
    }
  }
  for (const auto& [id, file] : files) systemd::Drop(id);
}

}  // namespace stepscope
