#ifndef STEPSCOPE_EXPORTER_BATCH_SINK_H_
#define STEPSCOPE_EXPORTER_BATCH_SINK_H_

#include "absl/status/status.h"
#include "proto/events.pb.h"

namespace stepscope {

// A place that batches go to.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  // An error is final: the sink will take nothing more.
  virtual absl::Status Write(const v1::Batch& batch) = 0;
  // Waits a bounded time for the batches written so far to arrive.
  virtual void Flush(int64_t /*timeout_ns*/) {}
  // Why batches are being held back or dropped just now; empty if they are not. Thread-safe.
  virtual std::string Problem() const { return ""; }
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_BATCH_SINK_H_
