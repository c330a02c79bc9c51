#ifndef STEPSCOPE_EXPORTER_BATCH_BUILDER_H_
#define STEPSCOPE_EXPORTER_BATCH_BUILDER_H_

#include <google/protobuf/arena.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "exporter/batch_tables.h"
#include "model/step.h"
#include "proto/events.pb.h"

namespace stepscope {

// Packs a timeline's output into batches that each stand alone. Used by one thread.
class BatchBuilder final : public TimelineSink {
 public:
  // A batch is sealed once it passes this. The largest step or stack is 2.2 MiB, the run's
  // description under 0.2 MiB and its analysis under 0.5 MiB, so none reaches gRPC's limit.
  static constexpr size_t kSealBytes = 1 << 20;
  static constexpr size_t kMaxOpenSteps = 64;

  // `deliver` may add the batch's analysis, and what is pending.
  BatchBuilder(v1::Run run, std::function<void(v1::Batch&)> deliver, uint64_t first_sequence = 0);

  void OnStep(const Step& step) override;
  void OnSample(const Sample& sample, uint32_t series_mask) override;
  void OnSuspension(const Sample& suspension, uint32_t series_mask) override;
  void OnWaitingTasks(const WaitingTasks& tasks) override;
  void OnMemorySample(const MemorySample& sample) override;
  void OnMemoryReading(const MemoryReading& reading) override;
  void OnGpuReading(const GpuReading& reading) override;
  void OnThread(const ThreadRecord& thread) override;
  void OnSeries(const SeriesFound& series) override;
  void OnItems(const ItemCount& items) override;
  void OnGap(const Gap& gap) override;
  void OnNotice(const Notice& notice) override;
  void OnTrace(const TraceChunk& chunk) override;

  void AddAdjustment(const v1::Adjustment& adjustment) { *batch_->add_adjustments() = adjustment; }
  void AddOpenSteps(std::span<const Step* const> steps);
  // For this batch and later ones.
  void SetCost(const v1::Cost& cost) { cost_ = cost; }

  // Delivers the current batch, even if it is empty: that shows a reader that the run goes on.
  void Seal(int64_t now_ns);
  void SealLast(int64_t now_ns, const v1::RunEnd& end);

 private:
  void Reset();
  void Added(const google::protobuf::Message& item, int64_t time_ns);
  void AddSample(const Sample& sample, uint32_t series_mask, v1::Sample* out);
  void NoteExit(const v1::Thread& thread);
  void LearnJob(const ThreadFacts& facts);
  void Fill(const FunctionTime& time, v1::FunctionTime* out);
  int64_t Unix(int64_t monotonic_ns) const { return monotonic_ns + run_.unix_offset_ns(); }
  int64_t Offset(int64_t monotonic_ns) const { return Unix(monotonic_ns) - run_.start_unix_ns(); }

  v1::Run run_;
  const std::function<void(v1::Batch&)> deliver_;
  uint64_t sequence_;
  std::optional<v1::Cost> cost_;
  v1::RunEnd exit_;  // Only how the run's own process has exited.
  int64_t latest_ns_ = 0;
  std::unique_ptr<google::protobuf::Arena> arena_;
  v1::Batch* batch_ = nullptr;  // On the arena.
  std::unique_ptr<BatchTables> tables_;
  size_t item_bytes_ = 0;
  // This batch's latest gap of unknown passes, by thread and series.
  std::map<std::pair<int32_t, uint32_t>, v1::Gap*> uncounted_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_BATCH_BUILDER_H_
