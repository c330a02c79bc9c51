#include "daemon/attachment.h"

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "exporter/batch_builder.h"
#include "proto/summary.h"
#include "timeline/timeline.h"

namespace stepscope {
namespace {

// Waking the export thread less often than the rings are drained saves CPU.
constexpr int64_t kHandoverNs = 250 * kMillisecond;
constexpr size_t kHandoverBytes = 1 << 20;
// The most that a crash can lose.
constexpr int64_t kSealNs = kSecond;
// Programs load their plug-ins soon after they start; a name still missing then is worth a word.
constexpr int64_t kPendingNoticeNs = 2 * kSecond;
constexpr int64_t kFlushNs = 5 * kSecond;
constexpr size_t kMaxErrorBytes = 4096;

}  // namespace

absl::StatusOr<std::shared_ptr<Attachment>> Attachment::Start(
    const std::shared_ptr<KernelProbes>& kernel, ProcessHandle target, RunSettings settings,
    std::vector<std::shared_ptr<BatchSink>> sinks) {
  Describe(&settings.run);
  ASSIGN_OR_RETURN(std::unique_ptr<Collector> collector,
                   Collector::Start(kernel, settings.collector));
  // Had it ended first, its number might have been another process's by the time of the attach.
  if (target.exited()) {
    return absl::NotFoundError(
        absl::StrCat("process ", target.pid(), " has ended; attach to a running one"));
  }
  std::shared_ptr<Attachment> self(
      new Attachment(std::move(target), std::move(settings), std::move(sinks)));
  self->drain_thread_ = std::thread(&Attachment::Drain, self.get(), std::move(collector));
  self->export_thread_ = std::thread(&Attachment::Export, self.get());
  return self;
}

Attachment::Attachment(ProcessHandle target, RunSettings settings,
                       std::vector<std::shared_ptr<BatchSink>> sinks)
    : target_(std::move(target)),
      settings_(std::move(settings)),
      sinks_(std::move(sinks)),
      sink_errors_(sinks_.size()) {
  *progress_.mutable_run() = settings_.run;
}

Attachment::~Attachment() {
  Stop();
  drain_thread_.join();
  export_thread_.join();
}

v1::Progress Attachment::progress() const {
  const std::lock_guard lock(mutex_);
  v1::Progress progress = progress_;
  const v1::Run& run = settings_.run;
  progress.set_elapsed_ns(
      (progress.has_end() ? progress.end().end_unix_ns() : MonotonicNow() + run.unix_offset_ns()) -
      run.start_unix_ns());
  for (const auto& sink : sinks_)
    progress.mutable_export_problem()->append(ValidUtf8(sink->Problem(), kMaxErrorBytes));
  return progress;
}

void Attachment::Drain(std::unique_ptr<Collector> collector) {
  collector->WakeOn(stop_.fd());
  collector->WakeOn(target_.fd());
  const int64_t start_ns = MonotonicNow();
  const int64_t deadline_ns =
      settings_.duration_ns == 0 ? INT64_MAX : start_ns + settings_.duration_ns;
  int64_t handed_ns = start_ns;
  bool said_missing = false;
  bool woken = false;
  for (int64_t now = start_ns; !woken && now < deadline_ns; now = MonotonicNow()) {
    if (now - handed_ns >= kHandoverNs || collector->output().bytes() >= kHandoverBytes) {
      HandOver(*collector, std::nullopt);
      handed_ns = now;
    }
    if (now - start_ns >= kPendingNoticeNs && said_missing != collector->AnyStepMissing()) {
      said_missing = !said_missing;
      const std::string why = ValidUtf8(collector->ExplainMissing(), kMaxErrorBytes);
      const std::lock_guard lock(mutex_);
      progress_.set_pending(why);
    }
    woken = collector->Poll(deadline_ns);
  }
  v1::RunEnd end;
  end.set_reason(target_.exited() ? v1::RunEnd::REASON_TARGET_EXITED
                 : woken          ? v1::RunEnd::REASON_DETACHED
                                  : v1::RunEnd::REASON_DURATION_ELAPSED);
  end.set_end_unix_ns(collector->Finish() + settings_.run.unix_offset_ns());
  end.set_error(ValidUtf8(collector->ExplainMissing(), kMaxErrorBytes));
  HandOver(*collector, end);
  collector.reset();
  queue_.Close();
}

void Attachment::HandOver(Collector& collector, std::optional<v1::RunEnd> end) {
  const size_t bytes = sizeof(Handover) + collector.output().bytes();
  queue_.Push({std::exchange(collector.output(), {}), MonotonicNow(), std::move(end)}, bytes);
}

void Attachment::Export() {
  v1::RunEnd end;
  {
    Symbolizer symbolizer;
    BatchBuilder batches(settings_.run, [this](const v1::Batch& batch) { Deliver(batch); });
    Timeline timeline(settings_.windows, &batches);
    int64_t sealed_ns = MonotonicNow();
    batches.Seal(sealed_ns);  // Makes the run known at once.
    while (std::optional<Handover> next = queue_.Pop()) {
      for (const Event& event : symbolizer.Name(std::move(next->events))) timeline.Add(event);
      if (next->end) {
        end = *next->end;
        batches.SealLast(end.end_unix_ns() - settings_.run.unix_offset_ns(), end);
      } else if (next->time_ns - sealed_ns >= kSealNs) {
        batches.Seal(sealed_ns = next->time_ns);
      }
    }
  }
  for (size_t i = 0; i < sinks_.size(); ++i) {
    sinks_[i]->Flush(kFlushNs);
    if (sink_errors_[i].ok()) continue;
    end.set_reason(v1::RunEnd::REASON_ERROR);
    end.set_error(std::string(sink_errors_[i].message()));
  }
  const std::lock_guard lock(mutex_);
  *progress_.mutable_end() = end;
  done_.Raise();
}

void Attachment::Deliver(const v1::Batch& batch) {
  for (size_t i = 0; i < sinks_.size(); ++i) {
    if (sink_errors_[i].ok()) sink_errors_[i] = sinks_[i]->Write(batch);
    if (!sink_errors_[i].ok()) Stop();
  }
  const std::lock_guard lock(mutex_);
  AddToSummary(batch, progress_.mutable_summary());
  if (!batch.steps().empty()) progress_.set_last_step_wall_ns(batch.steps().rbegin()->wall_ns());
}

}  // namespace stepscope
