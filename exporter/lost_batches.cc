#include "exporter/lost_batches.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/clock.h"
#include "base/file.h"
#include "proto/batch.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

// The batches of further runs show as missing.
constexpr size_t kMaxRuns = 1024;
constexpr int kMaxGaps = 100;

}  // namespace

void AddLostBatch(const v1::Batch& batch, v1::Gap::Cause cause, v1::Batch* stand_in) {
  if (!stand_in->has_run()) {
    stand_in->set_format_version(kBatchFormatVersion);
    *stand_in->mutable_run() = batch.run();
    stand_in->set_sequence(batch.sequence());
    stand_in->add_gaps()->set_cause(cause);
    // A batch does not say when it was begun, but one is sealed every second.
    stand_in->mutable_gaps(0)->set_start_unix_ns(
        std::max(batch.run().start_unix_ns(), batch.sealed_unix_ns() - kSecond));
  }
  stand_in->set_dropped_batch_count(NextSequence(batch) - stand_in->sequence());
  stand_in->set_sealed_unix_ns(batch.sealed_unix_ns());
  if (batch.has_cost()) *stand_in->mutable_cost() = batch.cost();
  if (batch.has_end()) *stand_in->mutable_end() = batch.end();
  v1::Gap& gap = *stand_in->mutable_gaps(0);
  gap.set_end_unix_ns(batch.sealed_unix_ns());
  const auto count = [&](uint64_t steps, uint64_t samples, uint64_t events) {
    gap.set_lost_step_count(gap.lost_step_count() + steps);
    gap.set_lost_sample_count(gap.lost_sample_count() + samples);
    gap.set_lost_event_count(gap.lost_event_count() + events);
  };
  count(batch.steps_size(), batch.samples_size(), 0);
  for (const v1::Gap& inner : batch.gaps()) {
    if (inner.cause() == v1::Gap::CAUSE_DAEMON_DOWN && stand_in->gaps_size() < kMaxGaps) {
      *stand_in->add_gaps() = inner;
    } else {
      count(inner.lost_step_count(), inner.lost_sample_count(), inner.lost_event_count());
    }
  }
}

Losses::Losses(const std::string& folder) : prefix_(folder + "/lost-") {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string path = entry.path();
    if (!path.starts_with(prefix_)) continue;
    v1::Batch batch;
    if (Unpack(ReadFile(path).value_or(""), kMaxBatchBytes, &batch) &&
        path == prefix_ + batch.run().id() && !batch.gaps().empty()) {
      by_run_[batch.run().id()] = batch;
    } else {
      unlink(path.c_str());
    }
  }
}

void Losses::Add(const v1::Batch& batch) {
  const std::string& id = batch.run().id();
  if (by_run_.size() >= kMaxRuns && !by_run_.contains(id)) return;
  AddLostBatch(batch, v1::Gap::CAUSE_SPOOL_FULL, &by_run_[id]);
  ReplaceFile(prefix_ + id, Pack(by_run_[id])).IgnoreError();
}

void Losses::Remove(const std::string& run_id) {
  unlink((prefix_ + run_id).c_str());
  by_run_.erase(run_id);
}

}  // namespace stepscope
