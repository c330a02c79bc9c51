#ifndef STEPSCOPE_STEPS_STEP_SOURCES_H_
#define STEPSCOPE_STEPS_STEP_SOURCES_H_

#include <memory>
#include <string>
#include <vector>

#include "base/redaction.h"
#include "collector/observer_context.h"
#include "steps/boundary_source.h"
#include "steps/item_counters.h"
#include "steps/series_names.h"

namespace stepscope {

struct StepOptions {
  std::vector<StepSpec> specs;
  SeriesNames series;  // All of the run's so far.
  bool discovers = false;
  bool traces_discovery = false;  // What discovery sees is also output, as TraceChunks.
  std::vector<ItemCounter> counters;
  Redaction redaction;
};

// All boundary sources as one, to be a collector's observer. A name goes to each source whose
// language it could be of.
class StepSources final : public BoundarySource {
 public:
  StepSources(int32_t root_pid, const StepOptions& options, const ObserverContext& context);

  const SeriesNames& series() const { return series_; }
  // Counts items from now on, where it can.
  void Count(ItemCounter counter) { counters_->Add(std::move(counter)); }

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;
  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override;
  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> record) override;
  void OnMark(const TargetProcess& process, const record_header& header,
              std::span<const uint8_t> mark) override;
  void OnStack(const TargetProcess& process, int32_t tid, const StackObservation& seen) override;
  void OnWaitEnd(int32_t tid, const Sample& wait) override;
  void OnLoss(const Gap& gap) override;
  int64_t OnIdle(int64_t now_ns) override;
  void UseSamplesFor(uint32_t series) override;
  bool HasTrapAt(const TargetProcess& process, uint64_t address) const override;
  uint32_t FoundSeries() const override;
  std::string Explain(const StepSpec& spec) const override;
  void Finish() override;

  bool AnyMissing() const;
  // One line for all names that have no boundaries; empty if there are none.
  std::string ExplainMissing() const;

 private:
  bool IsMissing(const StepSpec& spec) const { return (FoundSeries() >> spec.series & 1) == 0; }

  const std::vector<StepSpec> specs_;
  SeriesNames series_;
  RawEvents* output_;
  std::vector<std::unique_ptr<BoundarySource>> sources_;
  ItemCounters* counters_ = nullptr;  // One of the sources.
  bool has_seen_go_ = false;  // Its names look like Python's, and a stripped program has none.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_STEP_SOURCES_H_
