#ifndef STEPSCOPE_DAEMON_ATTACHMENT_H_
#define STEPSCOPE_DAEMON_ATTACHMENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bounded_queue.h"
#include "collector/collector.h"
#include "collector/process/procfs.h"
#include "daemon/live_view.h"
#include "daemon/run_meter.h"
#include "daemon/run_settings.h"
#include "exporter/batch_sink.h"
#include "proto/control.pb.h"

namespace stepscope {

// One run's pipeline, on two threads:
//
//   rings -> collector -> queue -> symbolizer -> timeline -> batches -> sinks
//            (drain thread)        (export thread)
//
// If the export thread falls behind, the queue fills, the drain thread waits, and the kernel side
// sheds and counts what does not fit. The target never waits. Its methods are thread-safe.
class Attachment {
 public:
  using Kernel = absl::StatusOr<std::shared_ptr<KernelProbes>>;
  using Sinks = std::vector<std::shared_ptr<BatchSink>>;

  // It gets the sinks only once nothing else can fail, so that a refusal leaves no file behind.
  // `on_done` is called on its own thread, as done_fd() becomes readable.
  static absl::StatusOr<std::shared_ptr<Attachment>> Start(
      const std::function<Kernel()>& kernel, ProcessHandle target, RunSettings settings,
      const std::function<absl::StatusOr<Sinks>()>& open_sinks, std::function<void()> on_done);
  ~Attachment();

  // As it began. The progress has what it has learned since.
  const v1::Run& run() const { return settings_.run; }
  const Rights& rights() const { return *settings_.collector.rights; }
  int64_t memory_bytes() const { return meter_.memory_bytes(); }
  bool target_exited() const { return target_.exited(); }
  v1::Progress progress() const;

  // The first of these three counts.
  void Stop() { StopFor({}); }
  void Fail(v1::RunEnd::Reason reason, std::string error) { StopFor({reason, std::move(error)}); }
  // Its last batch then has no end, so that the run can be resumed.
  void Suspend() { StopFor({.suspends = true}); }
  bool suspended() const;
  // Readable once the probes are gone and the sinks have the last batch.
  int done_fd() const { return done_.fd(); }
  // For one thread, once it is done. After it `on_done` is not called.
  void Join();

 private:
  struct StopOrder {
    v1::RunEnd::Reason reason = v1::RunEnd::REASON_DETACHED;
    std::string error;
    bool suspends = false;
  };
  struct Handover {
    RawEvents events;
    int64_t time_ns = 0;
    CollectorCounts counts;
    std::optional<v1::Adjustment> adjustment;
    std::optional<v1::RunEnd> end;
  };

  Attachment(ProcessHandle target, RunSettings settings, std::function<void()> on_done);
  std::string pending() const;
  void StopFor(StopOrder order);
  void Announce(Collector& collector);
  void Drain(std::unique_ptr<Collector> collector);
  void KeepToMemoryBudget();
  void StartCounters();
  v1::RunEnd Finish(Collector& collector, bool woken);
  void HandOver(Collector& collector, Handover handover);
  void Export(KernelNamer kernel_namer);
  void Publish(LiveViewBuilder& live, int64_t now_ns);
  void Deliver(const v1::Batch& batch);

  const ProcessHandle target_;
  const RunSettings settings_;
  const std::function<void()> on_done_;
  StepSources* steps_ = nullptr;  // The collector owns it, and only its thread uses it.
  RunMeter meter_{&settings_};
  const Latch stop_;
  const Latch done_;
  BoundedQueue<Handover> queue_{size_t{32} << 20};
  std::vector<absl::Status> sink_errors_;  // The export thread's.
  mutable std::mutex mutex_;               // Guards these four.
  Sinks sinks_;  // The export thread reads it without the lock, since only it changes it.
  v1::Progress progress_;
  std::optional<StopOrder> stop_order_;
  std::vector<CountingPlace> places_to_count_;  // From the export thread, for the drain thread.
  std::thread drain_thread_;
  std::thread export_thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_ATTACHMENT_H_
