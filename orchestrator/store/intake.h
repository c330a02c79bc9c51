#ifndef STEPSCOPE_ORCHESTRATOR_STORE_INTAKE_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_INTAKE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/store/step_blocks.h"
#include "orchestrator/store/strips.h"
#include "proto/ingest.pb.h"

namespace stepscope {

// The batches of one request: checked, and packed for the database. Making it takes most of
// ingest's CPU, and needs no transaction.
class Delivery {
 public:
  static absl::StatusOr<std::unique_ptr<Delivery>> Of(v1::IngestRequest request);

  // Of its batches, unpacked.
  size_t bytes() const { return bytes_; }
  // Once it has been stored.
  const v1::IngestResponse& response() const { return response_; }
  const std::vector<const v1::Batch*>& new_batches() const { return new_batches_; }

 private:
  friend class Intake;

  struct Item {
    v1::Batch* batch = nullptr;  // On the arena.
    std::string rest;
    std::vector<PackedBlock> blocks;
    std::map<std::string, PackedStrip> strips;
    int64_t first_sample_ns = 0;
    int64_t last_sample_ns = 0;
  };

  absl::Status Add(v1::Batch* batch);

  google::protobuf::Arena arena_;
  std::vector<Item> items_;
  size_t bytes_ = 0;
  v1::IngestResponse response_;
  std::vector<const v1::Batch*> new_batches_;
};

// Stores deliveries in one transaction. Each is stored whole or not at all, and has its outcome in
// the list that is returned; one that is refused does not harm the others.
std::vector<absl::Status> StoreDeliveries(Database& database,
                                          std::span<Delivery* const> deliveries);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_INTAKE_H_
