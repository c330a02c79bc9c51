#ifndef STEPSCOPE_ORCHESTRATOR_STORE_STEP_BLOCKS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_STEP_BLOCKS_H_

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "proto/stored.pb.h"

namespace stepscope {

struct PackedBlock {
  int64_t first_step = 0;  // Its place in the batch.
  std::string bytes;
};

// A valid batch's steps, in blocks that are small enough to unpack for the sake of one step.
std::vector<PackedBlock> PackSteps(const v1::Batch& batch);

// A batch with only one block's steps, and the functions that their own lists name.
absl::StatusOr<v1::Batch> UnpackSteps(absl::string_view packed_block);

// Reads steps by position, and keeps the last few blocks.
class StepReader {
 public:
  enum class Form : uint8_t {
    kAsInBatch,
    kNamed,  // With its functions' names.
    kBrief,  // Without functions and other threads.
  };

  using Key = std::pair<int64_t, int64_t>;  // A run and a position.

  // Reads the first of `keys`. If that takes a query, it gets the blocks of the next ones too.
  absl::Status Read(Sql& sql, std::span<const Key> keys, Form form, v1::Step* step);
  absl::Status Read(Sql& sql, int64_t run, int64_t position, Form form, v1::Step* step) {
    return Read(sql, std::array{Key(run, position)}, form, step);
  }

 private:
  using Blocks = std::map<Key, v1::StepBlock, std::greater<>>;

  Blocks::const_iterator Find(const Key& key) const;
  absl::Status Fetch(Sql& sql, std::span<const Key> keys);

  Blocks blocks_;
};

// A batch as it arrived, but for its run. NOT_FOUND if none from `sequence` on is kept.
absl::StatusOr<v1::Batch> ReadBatchFrom(Sql& sql, int64_t run, int64_t sequence);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_STEP_BLOCKS_H_
