#ifndef STEPSCOPE_PROTO_BATCH_H_
#define STEPSCOPE_PROTO_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "proto/events.pb.h"

namespace stepscope {

// Gives one run's valid batches in order, and the same ones each time that it is called.
using BatchSource = std::function<absl::Status(const std::function<void(const v1::Batch&)>&)>;

inline constexpr uint32_t kBatchFormatVersion = 1;
// gRPC's default limit, less room for the request around the batch.
inline constexpr size_t kMaxBatchBytes = (4 << 20) - 1024;

// What zstd can make of that at worst.
inline constexpr size_t kMaxPackedBatchBytes = kMaxBatchBytes + kMaxBatchBytes / 128;
inline constexpr int kMaxSeriesPerRun = 32;
inline constexpr int kMaxAttributesPerStep = 32;
inline constexpr size_t kMaxAttributeNameBytes = 64;
inline constexpr size_t kMaxAnalysisBytes = 512 << 10;

using FunctionTable = google::protobuf::RepeatedPtrField<v1::Function>;

// Checks every index and size, so that readers need not. A newer version is FAILED_PRECONDITION,
// and any other fault INVALID_ARGUMENT.
absl::Status ValidateBatch(const v1::Batch& batch);

// Whether two batches can be of one run. They describe it alike, but for what a run learns as it
// goes: further series, its job, and that it is a launcher with no rank of its own.
bool IsSameRun(const v1::Run& one, const v1::Run& other);
// Of two descriptions of one run, whether the first is from after it has learned more.
bool KnowsMore(const v1::Run& one, const v1::Run& other);

// The name under which the run's daemon is listed.
inline const std::string& NodeOf(const v1::Run& run) {
  return run.node().empty() ? run.host() : run.node();
}

// Replaces a step's references to its batch's function table with the names.
void ExpandStep(const FunctionTable& functions, v1::Step* step);

void ExpandStep(absl::FunctionRef<const v1::Function*(uint32_t)> find, v1::Step* step);
void NameFunction(const v1::Function& function, v1::FunctionTime* time);

// The same for a function in any batch of any run. It takes a Function or a named FunctionTime.
template <typename Named>
std::string FunctionKey(const Named& function) {
  return function.name() + '\n' + function.module() + '\n' + function.file() + '\n' +
         static_cast<char>(function.kind());
}

// The sequence number after the batch's, or after those that it stands for.
inline uint64_t NextSequence(const v1::Batch& batch) {
  return batch.sequence() + (batch.dropped_batch_count() == 0 ? 1 : batch.dropped_batch_count());
}

// A wait's own length, and zero for a sample on the CPU.
inline int64_t LengthOf(const v1::Sample& sample) {
  return sample.wait().blocked_ns() + sample.wait().run_queue_ns();
}

// Takes a Step or an OpenStep.
template <typename AnyStep>
v1::StepNumber NumberOf(const AnyStep& step) {
  v1::StepNumber number;
  number.set_index(step.index());
  if (step.has_job_index()) number.set_job_index(step.job_index());
  if (step.has_outer_index()) number.set_outer_index(step.outer_index());
  number.set_start_unix_ns(step.start_unix_ns());
  return number;
}

// The batch's notices as data. Those of an older recording have only their text.
std::vector<v1::Notice> NoticesOf(const v1::Batch& batch);

// Whether the step's times cover all of it, so that it belongs in percentiles.
bool IsWhole(const v1::Step& step);

// A thread, or one of its tasks, greenlets or fibers.
struct TrackKey {
  auto operator<=>(const TrackKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const TrackKey& key) {
    return Hash::combine(std::move(hash), key.tid, key.track);
  }

  int32_t tid = 0;
  uint64_t track = 0;  // Zero for the thread itself.
};

// Takes a Step, an OpenStep or a Sample.
template <typename Message>
TrackKey TrackOf(const Message& message) {
  return {message.tid(),
          std::cmp_equal(message.track_id(), message.tid()) ? 0 : message.track_id()};
}

// Visits a batch's samples, and those of its suspensions that have ended.
void ForEachSampleOfSteps(const v1::Batch& batch, absl::FunctionRef<void(const v1::Sample&)> visit);

// What a sample adds to the memory that the job takes from its host. It may be negative.
int64_t GrowthOf(const v1::MemorySample& sample);

}  // namespace stepscope

#endif  // STEPSCOPE_PROTO_BATCH_H_
