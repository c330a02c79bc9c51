#ifndef STEPSCOPE_EXPORTER_GRPC_SINK_H_
#define STEPSCOPE_EXPORTER_GRPC_SINK_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "exporter/batch_sink.h"

namespace grpc {
class ClientContext;
}  // namespace grpc

namespace stepscope {

// Sends batches to an orchestrator from its own thread, in order, and repeats each until it is
// acknowledged. They wait in memory; beyond the limit the oldest are dropped and counted, so a slow
// or dead orchestrator never holds up a caller. Thread-safe: all of a daemon's runs share one.
class GrpcSink final : public BatchSink {
 public:
  struct Counts {
    uint64_t sent = 0;
    uint64_t dropped = 0;
    uint64_t waiting = 0;
  };

  explicit GrpcSink(std::string address, size_t max_waiting_bytes = size_t{64} << 20);
  ~GrpcSink() override;

  absl::Status Write(const v1::Batch& batch) override;
  std::string Problem() const override;
  // Gives up as soon as sending fails.
  void Flush(int64_t timeout_ns) override;

  Counts counts() const;

 private:
  struct Waiting {
    uint64_t number;
    std::shared_ptr<const std::string> batch;
  };

  void SendLoop();

  const std::string address_;
  const size_t max_waiting_bytes_;
  mutable std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::deque<Waiting> queue_;  // Its front is the batch that is being sent.
  size_t waiting_bytes_ = 0;
  uint64_t written_ = 0;
  Counts counts_;
  std::string failure_;
  grpc::ClientContext* call_ = nullptr;
  bool stopping_ = false;
  std::thread sender_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_GRPC_SINK_H_
