#include "exporter/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "proto/packing.h"

namespace stepscope {
namespace {

// The rest of the room is for the batches that tell of losses.
constexpr uint64_t kPercentForData = 95;
constexpr uint64_t kLargestFileBytes = 4 << 20;
constexpr size_t kUsualLossBytes = 1024;

}  // namespace

Spool::Spool(const std::string& folder, Limits limits, std::vector<std::string>* complaints)
    : limits_(limits), files_(folder, complaints), losses_(folder) {
  EnqueueLosses();
}

void Spool::SetLimit(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  limits_.bytes = bytes;
}

Spool::Counts Spool::counts() const {
  const std::lock_guard lock(mutex_);
  return {waiting(), files_.bytes() + memory_bytes_, in_memory_.size(), delivered_, dropped_};
}

bool Spool::HasRoom(size_t bytes, uint64_t percent) const {
  // One batch is always let in, however low the limit.
  return waiting() == 0 ||
         (files_.bytes() + memory_bytes_ + bytes <= limits_.bytes / 100 * percent &&
          memory_bytes_ + bytes <= limits_.memory_bytes / 100 * percent);
}

void Spool::Enqueue(std::string packed) {
  memory_bytes_ += packed.size();
  in_memory_.push_back(std::move(packed));
  MoveToDisk();
  changed_.notify_all();
}

void Spool::MoveToDisk() {
  // Room comes back a file at a time.
  const uint64_t file_bytes = std::min(limits_.bytes / 16, kLargestFileBytes);
  for (; !in_memory_.empty(); in_memory_.pop_front()) {
    disk_failure_ = std::string(files_.Append(in_memory_.front(), file_bytes).message());
    if (!disk_failure_.empty()) return;
    memory_bytes_ -= in_memory_.front().size();
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be the key that is removed.
void Spool::EnqueueLoss(std::string run_id) {
  Enqueue(Pack(losses_.by_run().at(run_id)));
  losses_.Remove(run_id);
}

void Spool::EnqueueLosses() {
  while (!losses_.by_run().empty() && HasRoom(kUsualLossBytes, 100))
    EnqueueLoss(losses_.by_run().begin()->first);
}

absl::Status Spool::Write(const v1::Batch& batch) {
  std::string packed = Pack(batch);
  const std::lock_guard lock(mutex_);
  MoveToDisk();
  const std::string& run = batch.run().id();
  if (HasRoom(packed.size(), kPercentForData)) {
    if (losses_.by_run().contains(run)) EnqueueLoss(run);
    Enqueue(std::move(packed));
    return absl::OkStatus();
  }
  ++dropped_;
  losses_.Add(batch);
  return absl::OkStatus();
}

void Spool::Flush(int64_t timeout_ns) {
  std::unique_lock lock(mutex_);
  MoveToDisk();
  EnqueueLosses();
  if (stalled_) return;
  const uint64_t goal = popped_ + waiting();
  stalled_ = !changed_.wait_for(lock, std::chrono::nanoseconds(timeout_ns),
                                [&] { return popped_ >= goal || !failure_.empty(); });
}

std::string Spool::Problem() const {
  const std::lock_guard lock(mutex_);
  if (failure_.empty() && !stalled_) return "";
  const uint64_t dropped = dropped_ - dropped_when_empty_;
  return absl::StrCat(
      "the orchestrator is not taking batches", failure_.empty() ? " fast enough" : "", ": ",
      FormatCount(waiting()), " wait in the daemon's spool",
      dropped == 0 ? "" : absl::StrCat(" and ", FormatCount(dropped), " were dropped"),
      failure_.empty() ? "" : "; ", failure_, disk_failure_.empty() ? "" : "; ", disk_failure_);
}

absl::StatusOr<std::vector<std::string>> Spool::Front(size_t max_count, size_t max_bytes,
                                                      int64_t timeout_ns) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::nanoseconds(timeout_ns),
                    [this] { return interrupted_ || waiting() > 0; });
  if (std::exchange(interrupted_, false) || waiting() == 0) return std::vector<std::string>();
  if (files_.count() == 0) return std::vector{in_memory_.front()};
  errno = 0;
  std::vector<std::string> batches = files_.Front(max_count, max_bytes);
  // A lack of descriptors or memory passes; a file that is gone or cut does not come back.
  if (batches.empty() && errno != EMFILE && errno != ENFILE && errno != ENOMEM) {
    const uint64_t lost = files_.DropFirstFile();
    popped_ += lost;
    dropped_ += lost;
    return absl::DataLossError(
        absl::StrCat("a file of the spool has been cut or removed; batches lost: ", lost));
  }
  return batches;
}

void Spool::PopFront(size_t count, bool delivered) {
  const std::lock_guard lock(mutex_);
  popped_ += count;
  (delivered ? delivered_ : dropped_) += count;
  for (; count > 0 && files_.count() > 0; --count) files_.PopFront();
  for (; count > 0; --count) {
    memory_bytes_ -= in_memory_.front().size();
    in_memory_.pop_front();
  }
  failure_.clear();
  if (waiting() == 0) {
    stalled_ = false;
    dropped_when_empty_ = dropped_;
  }
  EnqueueLosses();
  changed_.notify_all();
}

void Spool::SetFailure(std::string failure) {
  std::unique_lock lock(mutex_);
  failure_ = std::move(failure);
  changed_.notify_all();
  MoveToDisk();
  const std::vector<std::string> paths = files_.TakeUnsynced();
  lock.unlock();
  for (const std::string& path : paths)
    fsync(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

void Spool::Interrupt() {
  const std::lock_guard lock(mutex_);
  interrupted_ = true;
  changed_.notify_all();
}

}  // namespace stepscope
