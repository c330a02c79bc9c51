#include "orchestrator/store/step_blocks.h"

#include <algorithm>

#include "base/status.h"
#include "orchestrator/store/run_row.h"
#include "proto/batch.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

constexpr int kStepsPerBlock = 32;
constexpr size_t kStepBytesPerBlock = 32 << 10;
constexpr size_t kBlocksPerQuery = 25;
// A walk has a place in each of its lanes.
constexpr size_t kKeptBlocks = 64;

// The place in the block of the batch's function.
int PlaceOf(uint32_t function, const v1::StepBlock& block) {
  const auto& indexes = block.function_indexes();
  return static_cast<int>(std::ranges::lower_bound(indexes, function) - indexes.begin());
}

}  // namespace

std::vector<PackedBlock> PackSteps(const v1::Batch& batch) {
  std::vector<PackedBlock> packed;
  std::vector<int> used_since(batch.functions_size(), -1);
  for (int next = 0; next < batch.steps_size();) {
    const int first = next;
    v1::StepBlock block;
    const auto use = [&](const auto& times) {
      for (const v1::FunctionTime& time : times) {
        if (std::exchange(used_since[time.function()], first) != first)
          block.add_function_indexes(time.function());
      }
    };
    for (size_t bytes = 0; next < batch.steps_size() && block.steps_size() < kStepsPerBlock &&
                           bytes < kStepBytesPerBlock;) {
      const v1::Step& step = batch.steps(next++);
      block.add_steps(step.SerializeAsString());
      bytes += block.steps().rbegin()->size();
      use(step.functions());
      for (const v1::OtherThread& thread : step.other_threads()) use(thread.functions());
    }
    std::ranges::sort(*block.mutable_function_indexes());
    for (const uint32_t index : block.function_indexes())
      *block.add_functions() = batch.functions(static_cast<int>(index));
    packed.push_back({first, Pack(block)});
  }
  return packed;
}

absl::StatusOr<v1::Batch> UnpackSteps(absl::string_view packed_block) {
  v1::StepBlock block;
  RETURN_IF_ERROR(UnpackStored(packed_block, &block));
  v1::Batch batch;
  for (const std::string& bytes : block.steps()) {
    v1::Step* step = batch.add_steps();
    RETURN_IF_ERROR(ParseStored(bytes, step));
    step->clear_other_threads();
    for (v1::FunctionTime& time : *step->mutable_functions())
      time.set_function(PlaceOf(time.function(), block));
  }
  batch.mutable_functions()->Swap(block.mutable_functions());
  return batch;
}

StepReader::Blocks::const_iterator StepReader::Find(const Key& key) const {
  const auto at = blocks_.lower_bound(key);
  const bool holds = at != blocks_.end() && at->first.first == key.first &&
                     key.second - at->first.second < at->second.steps_size();
  return holds ? at : blocks_.end();
}

absl::Status StepReader::Fetch(Sql& sql, std::span<const Key> keys) {
  if (blocks_.size() >= kKeptBlocks) blocks_.clear();
  std::vector<Key> wanted;
  for (const Key& key : keys.first(std::min(keys.size(), kBlocksPerQuery))) {
    const auto is_near = [&](const Key& other) {
      return other.first == key.first && std::abs(other.second - key.second) < kStepsPerBlock;
    };
    if (Find(key) == blocks_.end() && std::ranges::none_of(wanted, is_near)) wanted.push_back(key);
  }
  // There are only two texts to prepare. No run has the key 0.
  if (wanted.size() > 1) wanted.resize(kBlocksPerQuery);
  std::string rows;
  Sql::Values values;
  for (const auto& [run, position] : wanted) {
    rows += rows.empty() ? "(?, ?)" : ", (?, ?)";
    values.insert(values.end(), {run, position});
  }
  absl::Status unpacked;
  RETURN_IF_ERROR(sql.Query(
      absl::StrCat(
          "SELECT run, first_position, block FROM (VALUES ", rows,
          ") AS wanted CROSS JOIN blocks WHERE run = column1 AND first_position = (SELECT "
          "max(first_position) FROM blocks WHERE run = column1 AND first_position <= column2)"),
      values, [&](const Sql::Row& row) {
        unpacked.Update(UnpackStored(row.Bytes(2), &blocks_[{row.Integer(0), row.Integer(1)}]));
      }));
  return unpacked;
}

absl::Status StepReader::Read(Sql& sql, std::span<const Key> keys, Form form, v1::Step* step) {
  if (Find(keys[0]) == blocks_.end()) RETURN_IF_ERROR(Fetch(sql, keys));
  const auto found = Find(keys[0]);
  const int64_t position = keys[0].second;
  if (found == blocks_.end()) return Damaged();
  const v1::StepBlock& block = found->second;
  RETURN_IF_ERROR(ParseStored(block.steps(static_cast<int>(position - found->first.second)), step));
  if (form == Form::kBrief) {
    step->clear_functions();
    step->clear_other_threads();
  } else if (form == Form::kNamed) {
    ExpandStep([&](uint32_t index) { return &block.functions(PlaceOf(index, block)); }, step);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Batch> ReadBatchFrom(Sql& sql, int64_t run, int64_t sequence) {
  v1::Batch batch;
  absl::Status status = absl::NotFoundError("no more batches");
  int64_t position = 0;
  int64_t end = 0;
  RETURN_IF_ERROR(
      sql.Query("SELECT first_position, step_count, rest FROM batches WHERE run = ? AND batch >= ? "
                "ORDER BY batch LIMIT 1",
                {run, sequence}, [&](const Sql::Row& row) {
                  position = row.Integer(0);
                  end = position + row.Integer(1);
                  status = UnpackStored(row.Bytes(2), &batch);
                }));
  for (StepReader reader; status.ok() && position < end; ++position)
    status = reader.Read(sql, run, position, StepReader::Form::kAsInBatch, batch.add_steps());
  RETURN_IF_ERROR(status);
  return batch;
}

}  // namespace stepscope
