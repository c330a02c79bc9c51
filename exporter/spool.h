#ifndef STEPSCOPE_EXPORTER_SPOOL_H_
#define STEPSCOPE_EXPORTER_SPOOL_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "exporter/batch_sink.h"
#include "exporter/lost_batches.h"
#include "exporter/spool_files.h"

namespace stepscope {

// The batches of all a daemon's runs that an orchestrator has yet to acknowledge, in order. They
// are on disk, or while that is full, in a little memory. A batch that finds no room is dropped,
// and a small one that tells of the loss takes its place; one that was spooled is never dropped.
// Thread-safe, with one reader.
class Spool final : public BatchSink {
 public:
  struct Limits {
    uint64_t bytes = 0;
    uint64_t memory_bytes = 16 << 20;
  };
  struct Counts {
    uint64_t waiting = 0;
    uint64_t bytes = 0;
    uint64_t only_in_memory = 0;
    uint64_t delivered = 0;
    uint64_t dropped = 0;
  };

  // Takes up what an earlier daemon has left. See SpoolFiles for `complaints`.
  Spool(const std::string& folder, Limits limits, std::vector<std::string>* complaints);
  void SetLimit(uint64_t bytes);
  Counts counts() const;

  // Never waits for the reader, and never fails.
  absl::Status Write(const v1::Batch& batch) override;
  // Gives up as soon as delivery fails, or if the last Flush had to.
  void Flush(int64_t timeout_ns) override;
  std::string Problem() const override;

  // The first packed batches. It waits for one, and gives none after Interrupt or a timeout.
  // An error tells of batches that it has had to give up.
  absl::StatusOr<std::vector<std::string>> Front(size_t max_count, size_t max_bytes,
                                                 int64_t timeout_ns);
  // The first `count` have been delivered, or else will never be.
  void PopFront(size_t count, bool delivered);
  // Why delivery fails; PopFront clears it. What waits is then made safe from a power cut.
  void SetFailure(std::string failure);
  void Interrupt();

 private:
  // These need `mutex_`.
  bool HasRoom(size_t bytes, uint64_t percent) const;
  void Enqueue(std::string packed);
  void MoveToDisk();
  void EnqueueLoss(std::string run_id);
  void EnqueueLosses();
  uint64_t waiting() const { return files_.count() + in_memory_.size(); }

  mutable std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  Limits limits_;
  SpoolFiles files_;
  std::deque<std::string> in_memory_;  // They come after those in the files.
  uint64_t memory_bytes_ = 0;
  Losses losses_;
  uint64_t delivered_ = 0;
  uint64_t dropped_ = 0;
  uint64_t dropped_when_empty_ = 0;  // As of the last time that nothing waited.
  uint64_t popped_ = 0;
  std::string failure_;
  std::string disk_failure_;
  bool stalled_ = false;
  bool interrupted_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_SPOOL_H_
