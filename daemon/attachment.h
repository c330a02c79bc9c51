#ifndef STEPSCOPE_DAEMON_ATTACHMENT_H_
#define STEPSCOPE_DAEMON_ATTACHMENT_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bounded_queue.h"
#include "collector/collector.h"
#include "collector/process/procfs.h"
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
  static absl::StatusOr<std::shared_ptr<Attachment>> Start(
      const std::shared_ptr<KernelProbes>& kernel, ProcessHandle target, RunSettings settings,
      std::vector<std::shared_ptr<BatchSink>> sinks);
  ~Attachment();

  int32_t pid() const { return target_.pid(); }
  void Stop() const { stop_.Raise(); }
  // Readable once the probes are gone and the sinks have the last batch.
  int done_fd() const { return done_.fd(); }
  v1::Progress progress() const;

 private:
  struct Handover {
    RawEvents events;
    int64_t time_ns = 0;
    std::optional<v1::RunEnd> end;
  };

  Attachment(ProcessHandle target, RunSettings settings,
             std::vector<std::shared_ptr<BatchSink>> sinks);
  void Drain(std::unique_ptr<Collector> collector);
  void HandOver(Collector& collector, std::optional<v1::RunEnd> end);
  void Export();
  void Deliver(const v1::Batch& batch);

  const ProcessHandle target_;
  const RunSettings settings_;
  const std::vector<std::shared_ptr<BatchSink>> sinks_;
  const Latch stop_;
  const Latch done_;
  BoundedQueue<Handover> queue_{size_t{32} << 20};
  std::vector<absl::Status> sink_errors_;  // The export thread's.
  mutable std::mutex mutex_;               // Guards `progress_`.
  v1::Progress progress_;
  std::thread drain_thread_;
  std::thread export_thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_ATTACHMENT_H_
