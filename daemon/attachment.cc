#include "daemon/attachment.h"

#include "analysis/analyzer.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "exporter/batch_builder.h"
#include "proto/summary.h"
#include "render/notices.h"
#include "timeline/hold_back.h"
#include "timeline/timeline.h"

namespace stepscope {
namespace {

// Waking the export thread less often than the rings are drained saves CPU.
constexpr int64_t kHandoverNs = 500 * kMillisecond;
// For one who watches, both that and the sealing of batches.
constexpr int64_t kLiveHandoverNs = 200 * kMillisecond;
constexpr size_t kHandoverBytes = 1 << 20;
// The most that a crash can lose.
constexpr int64_t kSealNs = kSecond;
// Programs load their plug-ins soon after they start; a name still missing then is worth a word.
constexpr int64_t kPendingNoticeNs = 2 * kSecond;
constexpr int64_t kFlushNs = 5 * kSecond;
constexpr size_t kMaxErrorBytes = 4096;

std::string ForbiddenError(int32_t pid) {
  return absl::StrCat("process ", pid,
                      " has run a setuid or otherwise privileged program, which you may not trace; "
                      "profile that as root");
}

}  // namespace

absl::StatusOr<std::shared_ptr<Attachment>> Attachment::Start(
    const std::function<Kernel()>& kernel, ProcessHandle target, RunSettings settings,
    const std::function<absl::StatusOr<Sinks>()>& open_sinks, std::function<void()> on_done) {
  std::shared_ptr<Attachment> self(
      new Attachment(std::move(target), std::move(settings), std::move(on_done)));
  std::unique_ptr<Collector> collector;
  {
    const RunMeter::Worker worker(&self->meter_);
    const RunSettings& wanted = self->settings_;
    const auto make_steps = [&](const ObserverContext& context) {
      auto steps = std::make_unique<StepSources>(wanted.collector.pid, wanted.steps, context);
      self->steps_ = steps.get();
      return steps;
    };
    ASSIGN_OR_RETURN(collector, Collector::Start(kernel(), wanted.collector, make_steps));
  }
  // Had it ended first, its number might have been another process's by the time of the attach.
  if (self->target_.exited()) {
    return absl::NotFoundError(
        absl::StrCat("process ", self->target_.pid(), " has ended; attach to a running one"));
  }
  if (collector->target_forbidden())
    return absl::PermissionDeniedError(ForbiddenError(self->target_.pid()));
  ASSIGN_OR_RETURN(self->sinks_, open_sinks());
  self->sink_errors_.resize(self->sinks_.size());
  self->Announce(*collector);
  self->export_thread_ = std::thread(&Attachment::Export, self.get(), collector->kernel_namer());
  self->drain_thread_ = std::thread(&Attachment::Drain, self.get(), std::move(collector));
  return self;
}

Attachment::Attachment(ProcessHandle target, RunSettings settings, std::function<void()> on_done)
    : target_(std::move(target)), settings_(std::move(settings)), on_done_(std::move(on_done)) {
  *progress_.mutable_run() = settings_.run;
  *progress_.mutable_summary() = settings_.position.summary();
  progress_.set_hz(settings_.collector.event.hz());
  progress_.set_kept(settings_.kept);
}

Attachment::~Attachment() {
  Stop();
  Join();
}

void Attachment::Join() {
  if (!drain_thread_.joinable()) return;
  drain_thread_.join();
  export_thread_.join();
}

void Attachment::Announce(Collector& collector) {
  meter_.set_ring_bytes(collector.ring_bytes());
  for (const auto& warnings : {settings_.warnings, collector.Shortcomings()}) {
    for (const Notice& warning : warnings) {
      progress_.add_warnings((*progress_.add_typed_warnings() = Render(warning)).text());
      collector.output().Add(warning);
    }
  }
  if (const v1::Summary& before = settings_.position.summary(); before.batch_count() != 0) {
    collector.output().Add(
        Gap{.cause = Gap::Cause::kDaemonDown,
            .start_ns = run().start_unix_ns() - run().unix_offset_ns() + before.duration_ns(),
            .end_ns = MonotonicNow()});
  }
}

v1::Progress Attachment::progress() const {
  const std::lock_guard lock(mutex_);
  v1::Progress progress = progress_;
  progress.set_elapsed_ns((progress.has_end() ? progress.end().end_unix_ns()
                                              : MonotonicNow() + run().unix_offset_ns()) -
                          run().start_unix_ns());
  for (const auto& sink : sinks_) {
    if (progress.export_problem().empty())
      progress.set_export_problem(ValidUtf8(sink->Problem(), kMaxErrorBytes));
  }
  return progress;
}

std::string Attachment::pending() const {
  const std::lock_guard lock(mutex_);
  return progress_.pending();
}

void Attachment::StopFor(StopOrder order) {
  const std::lock_guard lock(mutex_);
  if (!stop_order_) stop_order_ = std::move(order);
  stop_.Raise();
}

bool Attachment::suspended() const {
  const std::lock_guard lock(mutex_);
  return stop_order_ && stop_order_->suspends;
}

void Attachment::Drain(std::unique_ptr<Collector> collector) {
  RunMeter::Worker worker(&meter_);
  collector->WakeOn(stop_.fd());
  collector->WakeOn(target_.fd());
  const int64_t start_ns = MonotonicNow();
  const int64_t deadline_ns =
      settings_.duration_ns == 0 ? INT64_MAX : start_ns + settings_.duration_ns;
  if (auto adjustment = meter_.Begin(*steps_, start_ns))
    HandOver(*collector, {.adjustment = std::move(adjustment)});
  const int64_t handover_ns = settings_.live ? kLiveHandoverNs : kHandoverNs;
  int64_t handed_ns = start_ns;
  bool said_missing = false;
  bool woken = false;
  for (int64_t now = start_ns; !woken && now < deadline_ns; now = MonotonicNow()) {
    if (now - handed_ns >= handover_ns || collector->output().bytes() >= kHandoverBytes) {
      worker.Report();
      KeepToMemoryBudget();
      HandOver(*collector, {.adjustment = meter_.Govern(*collector, *steps_, now)});
      handed_ns = now;
    }
    if (now - start_ns >= kPendingNoticeNs && said_missing != steps_->AnyMissing()) {
      said_missing = !said_missing;
      const std::string why = ValidUtf8(steps_->ExplainMissing(), kMaxErrorBytes);
      const std::lock_guard lock(mutex_);
      progress_.set_pending(why);
    }
    StartCounters();
    woken = collector->Poll(std::min(deadline_ns, handed_ns + handover_ns)) ||
            collector->target_forbidden();
  }
  v1::RunEnd end = Finish(*collector, woken);
  worker.Report();
  HandOver(*collector, {.end = std::move(end)});
  collector.reset();
  queue_.Close();
}

void Attachment::StartCounters() {
  std::unique_lock lock(mutex_);
  const std::vector<CountingPlace> places = std::exchange(places_to_count_, {});
  lock.unlock();
  for (const CountingPlace& place : places) {
    if (std::optional<ItemCounter> counter = CounterAt(place)) steps_->Count(*std::move(counter));
  }
}

void Attachment::KeepToMemoryBudget() {
  if (meter_.spare_bytes() < 0) {
    Fail(v1::RunEnd::REASON_OVER_BUDGET,
         absl::StrCat("the run took ", FormatBytes(meter_.memory_bytes()),
                      " of memory and may take ", FormatBytes(settings_.memory_budget),
                      "; raise memory under [budget] in the daemon's config"));
  }
}

v1::RunEnd Attachment::Finish(Collector& collector, bool woken) {
  const bool exited = target_.exited();
  v1::RunEnd end;
  end.set_end_unix_ns(collector.Finish() + run().unix_offset_ns());
  StopOrder order;
  {
    const std::lock_guard lock(mutex_);
    if (collector.target_forbidden()) {
      stop_order_ = {v1::RunEnd::REASON_FORBIDDEN, ForbiddenError(run().pid())};
    } else if (exited || !woken || !stop_order_) {
      stop_order_ = {exited ? v1::RunEnd::REASON_TARGET_EXITED
                            : v1::RunEnd::REASON_DURATION_ELAPSED};
    }
    order = *stop_order_;
  }
  end.set_reason(order.reason);
  if (order.error.empty() && !order.suspends) order.error = steps_->ExplainMissing();
  end.set_error(ValidUtf8(order.error, kMaxErrorBytes));
  return end;
}

void Attachment::HandOver(Collector& collector, Handover handover) {
  handover.events = collector.output().Take();
  handover.time_ns = MonotonicNow();
  handover.counts = collector.counts();
  const size_t bytes = sizeof handover + handover.events.bytes();
  queue_.Push(std::move(handover), bytes);
}

void Attachment::Export(KernelNamer kernel_namer) {
  v1::RunEnd end;
  {
    RunMeter::Worker worker(&meter_);
    const v1::RunPosition& position = settings_.position;
    Symbolizer symbolizer([this] { return meter_.spare_bytes(); },
                          settings_.collector.interpreter_frames
                              ? Symbolizer::Lines::kAll
                              : Symbolizer::Lines::kNotOfRuntimes,
                          std::move(kernel_namer));
    Analyzer analyzer;
    LiveViewBuilder live(MonotonicNow());
    const auto analyze_and_deliver = [&](v1::Batch& batch) {
      analyzer.Add(batch);
      if (std::optional<v1::Analysis> news = analyzer.Renew()) *batch.mutable_analysis() = *news;
      batch.set_pending(pending());
      Deliver(batch);
      if (settings_.live) live.Add(batch);
      std::vector<CountingPlace> places = analyzer.TakePlacesToCount();
      const std::lock_guard lock(mutex_);
      std::ranges::move(places, std::back_inserter(places_to_count_));
    };
    BatchBuilder batches(run(), analyze_and_deliver, position.summary().batch_count());
    Timeline timeline(settings_.windows, &batches,
                      {position.next_indexes().begin(), position.next_indexes().end()});
    HoldBack hold_back([&](const Event& event) { timeline.Add(event); });
    int64_t sealed_ns = MonotonicNow();
    if (position.summary().batch_count() == 0)
      batches.Seal(sealed_ns);  // Makes the run known at once.
    while (std::optional<Handover> next = queue_.Pop()) {
      for (Event& event : symbolizer.Name(std::move(next->events))) {
        if (settings_.live) live.Add(event);
        hold_back.Add(std::move(event));
      }
      if (next->adjustment) batches.AddAdjustment(*next->adjustment);
      worker.Report();
      batches.SetCost(meter_.Cost(next->counts));
      if (next->end) {
        end = *next->end;
        const int64_t end_ns = end.end_unix_ns() - run().unix_offset_ns();
        suspended() ? batches.Seal(end_ns) : batches.SealLast(end_ns, end);
      } else if (next->time_ns - sealed_ns >= (settings_.live ? kLiveHandoverNs : kSealNs)) {
        sealed_ns = next->time_ns;
        const int64_t passed_ns = hold_back.PassedUpTo(sealed_ns);
        std::vector<const Step*> open = timeline.OpenSince(passed_ns - kSecond);
        open.resize(std::min(open.size(), BatchBuilder::kMaxOpenSteps));
        timeline.TellSuspensions(open, passed_ns);
        batches.AddOpenSteps(open);
        batches.Seal(passed_ns);
      }
      if (settings_.live) Publish(live, next->time_ns);
    }
  }
  for (size_t i = 0; i < sinks_.size(); ++i) {
    sinks_[i]->Flush(kFlushNs);
    if (sink_errors_[i].ok()) continue;
    end.set_reason(v1::RunEnd::REASON_ERROR);
    end.set_error(std::string(sink_errors_[i].message()));
  }
  const std::string problem = progress().export_problem();
  Sinks finished;
  {
    const std::lock_guard lock(mutex_);
    *progress_.mutable_end() = end;
    progress_.set_export_problem(problem);
    finished.swap(sinks_);
  }
  finished.clear();
  done_.Raise();
  on_done_();
}

void Attachment::Publish(LiveViewBuilder& live, int64_t now_ns) {
  // Only this thread changes the summary.
  const v1::SeriesSummary* series = MainSeries(progress_.summary());
  v1::LiveView view = live.View(now_ns, series == nullptr ? "" : series->name());
  const std::lock_guard lock(mutex_);
  *progress_.mutable_live() = std::move(view);
}

void Attachment::Deliver(const v1::Batch& batch) {
  const MemoryAccount::Scope shared;  // A sink may hold on to its copy.
  for (size_t i = 0; i < sinks_.size(); ++i) {
    if (sink_errors_[i].ok()) sink_errors_[i] = sinks_[i]->Write(batch);
    if (!sink_errors_[i].ok())
      Fail(v1::RunEnd::REASON_ERROR, std::string(sink_errors_[i].message()));
  }
  const std::lock_guard lock(mutex_);
  AddToSummary(batch, progress_.mutable_summary());
  *progress_.mutable_run() = batch.run();
  if (batch.has_analysis()) progress_.set_alert(AlertIn(batch.analysis()));
  if (!batch.steps().empty()) progress_.set_last_step_wall_ns(batch.steps().rbegin()->wall_ns());
  for (const v1::Adjustment& adjustment : batch.adjustments()) {
    if (adjustment.has_hz()) progress_.set_hz(adjustment.hz());
  }
}

}  // namespace stepscope
