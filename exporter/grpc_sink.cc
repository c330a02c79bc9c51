#include "exporter/grpc_sink.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "proto/ingest.grpc.pb.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kFirstPause(100);
constexpr std::chrono::milliseconds kLongestPause(2000);
constexpr std::chrono::seconds kCallDeadline(20);

std::unique_ptr<v1::IngestService::Stub> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  // A proxy set for the host's web traffic has no business with this.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstPause.count());
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestPause.count());
  return v1::IngestService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

}  // namespace

GrpcSink::GrpcSink(std::string address, size_t max_waiting_bytes)
    : address_(std::move(address)),
      max_waiting_bytes_(max_waiting_bytes),
      sender_([this] { SendLoop(); }) {}

GrpcSink::~GrpcSink() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    if (call_ != nullptr) call_->TryCancel();
    changed_.notify_all();
  }
  sender_.join();
}

absl::Status GrpcSink::Write(const v1::Batch& batch) {
  auto bytes = std::make_shared<const std::string>(batch.SerializeAsString());
  const std::lock_guard lock(mutex_);
  waiting_bytes_ += bytes->size();
  queue_.push_back({written_++, std::move(bytes)});
  while (waiting_bytes_ > max_waiting_bytes_ && queue_.size() > 2) {
    waiting_bytes_ -= queue_[1].batch->size();
    queue_.erase(queue_.begin() + 1);
    ++counts_.dropped;
  }
  changed_.notify_all();
  return absl::OkStatus();
}

std::string GrpcSink::Problem() const {
  const std::lock_guard lock(mutex_);
  if (failure_.empty()) return "";
  return absl::StrCat("the orchestrator at ", address_, " is not taking batches (", failure_, "); ",
                      queue_.size(), " wait in memory and ", counts_.dropped, " were dropped");
}

void GrpcSink::Flush(int64_t timeout_ns) {
  std::unique_lock lock(mutex_);
  const uint64_t goal = written_;
  changed_.wait_for(lock, std::chrono::nanoseconds(timeout_ns), [&] {
    return queue_.empty() || queue_.front().number >= goal || !failure_.empty();
  });
}

GrpcSink::Counts GrpcSink::counts() const {
  const std::lock_guard lock(mutex_);
  return {counts_.sent, counts_.dropped, queue_.size()};
}

void GrpcSink::SendLoop() {
  const std::unique_ptr<v1::IngestService::Stub> stub = Connect(address_);
  std::chrono::milliseconds pause = kFirstPause;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<const std::string> bytes = queue_.front().batch;
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + kCallDeadline);
    call_ = &call;
    lock.unlock();

    v1::IngestRequest request;
    v1::IngestResponse response;
    request.mutable_batch()->ParseFromString(*bytes);
    const grpc::Status status = stub->Ingest(&call, request, &response);

    lock.lock();
    call_ = nullptr;
    failure_ = status.ok() ? ""
                           : absl::StrCat("gRPC status ", status.error_code(), ": ",
                                          status.error_message());
    // A refused batch would be refused again, and would hold up all behind it.
    const bool settled = status.ok() || status.error_code() == grpc::INVALID_ARGUMENT;
    if (settled) {
      ++(status.ok() ? counts_.sent : counts_.dropped);
      waiting_bytes_ -= bytes->size();
      queue_.pop_front();
      pause = kFirstPause;
    }
    changed_.notify_all();
    if (settled) continue;
    changed_.wait_for(lock, pause, [this] { return stopping_; });
    pause = std::min(2 * pause, kLongestPause);
  }
}

}  // namespace stepscope
