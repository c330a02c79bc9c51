#include "exporter/sender.h"

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "exporter/lost_batches.h"
#include "proto/batch.h"
#include "proto/ingest.grpc.pb.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

constexpr size_t kBatchesPerCall = 64;
constexpr size_t kPackedBytesPerCall = 256 << 10;
constexpr int64_t kCallTimeoutNs = 30 * kSecond;
constexpr int64_t kIdleNs = 2 * kSecond;

}  // namespace

absl::Status Sender::Send(std::vector<std::string> packed) {
  v1::IngestRequest request;
  for (std::string& batch : packed) request.add_packed_batches(std::move(batch));
  v1::IngestResponse response;
  Client::Call call(client_, kCallTimeoutNs);
  return call.Finish(call.Stub<v1::IngestService>()->Ingest(call.context(), request, &response));
}

absl::Status Sender::GiveUp(const std::string& packed, const absl::Status& refusal) {
  v1::Batch batch;
  const bool is_readable = Unpack(packed, kMaxBatchBytes, &batch);
  if (is_readable) {
    v1::Batch stand_in;
    AddLostBatch(batch, v1::Gap::CAUSE_BATCH_REFUSED, &stand_in);
    absl::Status status = Send({Pack(stand_in)});
    if (!status.ok() && !absl::IsInvalidArgument(status)) return status;
  }
  say_(is_readable ? absl::StrCat("the orchestrator refused batch ", batch.sequence(), " of run ",
                                  batch.run().id(), ": ", refusal.message())
                   : "a batch in the spool was damaged, and is lost");
  spool_->PopFront(1, /*delivered=*/false);
  return absl::OkStatus();
}

int64_t Sender::Turn() {
  const absl::StatusOr<std::vector<std::string>> front =
      spool_->Front(suspects_ > 0 ? 1 : kBatchesPerCall, kPackedBytesPerCall, kIdleNs);
  if (!front.ok()) say_(std::string(front.status().message()));
  if (!front.ok() || front->empty()) return 100 * kMillisecond;
  const std::vector<std::string>& batches = *front;
  absl::Status status = Send(batches);
  if (status.ok()) spool_->PopFront(batches.size(), /*delivered=*/true);
  if (absl::IsInvalidArgument(status) && batches.size() > 1) {
    suspects_ = batches.size();
    return 0;
  }
  if (absl::IsInvalidArgument(status)) status = GiveUp(batches[0], status);
  if (absl::IsCancelled(status)) return backoff_.NextNs();
  if (std::exchange(said_, status.code()) != status.code()) {
    say_(status.ok() ? "the orchestrator takes batches again"
                     : absl::StrCat("batches wait in the spool: ", status.message()));
  }
  if (!status.ok()) {
    spool_->SetFailure(std::string(status.message()));
    return backoff_.NextNs();
  }
  backoff_.Reset();
  if (suspects_ > 0) --suspects_;
  return 0;
}

}  // namespace stepscope
