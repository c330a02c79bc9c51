#include "orchestrator/store/import.h"

#include <utility>
#include <vector>

#include "analysis/conclusions.h"
#include "base/status.h"

namespace stepscope {
namespace {

// Of batches as they are serialised. In memory they take about six times as much.
constexpr size_t kBytesPerCommit = 2 << 20;

absl::Status Commit(Database& database, const std::vector<std::unique_ptr<Delivery>>& waiting) {
  std::vector<Delivery*> deliveries;
  deliveries.reserve(waiting.size());
  for (const std::unique_ptr<Delivery>& delivery : waiting) deliveries.push_back(delivery.get());
  absl::Status status;
  for (const absl::Status& outcome : StoreDeliveries(database, deliveries)) status.Update(outcome);
  return status;
}

absl::Status StoreQueued(Database& database, BoundedQueue<std::unique_ptr<Delivery>>& queue) {
  std::vector<std::unique_ptr<Delivery>> waiting;
  size_t bytes = 0;
  while (std::optional<std::unique_ptr<Delivery>> delivery = queue.Pop()) {
    bytes += waiting.emplace_back(*std::move(delivery))->bytes();
    if (bytes < kBytesPerCommit) continue;
    RETURN_IF_ERROR(Commit(database, std::exchange(waiting, {})));
    bytes = 0;
  }
  return Commit(database, waiting);
}

}  // namespace

RunImport::RunImport(Database* database)
    : database_(database), queue_(2 * kBytesPerCommit), storer_(&RunImport::StoreAll, this) {}

RunImport::~RunImport() { Join(); }

absl::Status RunImport::Add(const v1::Batch& batch) {
  RETURN_IF_ERROR(PassLatest());
  state_.Add(batch);
  latest_.emplace(batch).clear_analysis();
  return status();
}

absl::Status RunImport::Finish() {
  if (latest_) *latest_->mutable_analysis() = Conclude(state_);
  RETURN_IF_ERROR(PassLatest());
  Join();
  return status();
}

absl::Status RunImport::PassLatest() {
  if (!latest_) return absl::OkStatus();
  v1::IngestRequest request;
  request.mutable_batch()->Swap(&*latest_);
  latest_.reset();
  // It is packed here because the database's thread is the busier one.
  ASSIGN_OR_RETURN(std::unique_ptr<Delivery> delivery, Delivery::Of(std::move(request)));
  const size_t bytes = delivery->bytes();
  queue_.Push(std::move(delivery), bytes);
  return absl::OkStatus();
}

void RunImport::Join() {
  queue_.Close();
  if (storer_.joinable()) storer_.join();
}

void RunImport::StoreAll() {
  absl::Status stored = StoreQueued(*database_, queue_);
  {
    const std::lock_guard lock(mutex_);
    status_ = std::move(stored);
  }
  // After an error the other thread must not wait for room.
  while (queue_.Pop()) {
  }
}

absl::Status RunImport::status() {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace stepscope
