#ifndef STEPSCOPE_STEPS_STEP_SOURCES_H_
#define STEPSCOPE_STEPS_STEP_SOURCES_H_

#include <memory>
#include <string>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/python/stack_reader.h"
#include "collector/symbols/raw_events.h"
#include "steps/boundary_source.h"

namespace stepscope {

// All boundary sources as one. A name goes to each source whose language it could be of.
class StepSources final : public BoundarySource {
 public:
  StepSources(std::vector<StepSpec> specs, Subscription* subscription, PythonStackReader* python,
              RawEvents* output);

  void Add(std::unique_ptr<BoundarySource> source) { sources_.push_back(std::move(source)); }

  void OnThreadStart(const TargetProcess& process, const NewThread& thread) override;
  void OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) override;
  void OnExec(const TargetProcess& process, int32_t tid, const Moment& at) override;
  void OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                    std::span<const ModulePtr> expected) override;
  uint32_t OnProbe(const TargetProcess& process, const probe_record& record) override;
  uint32_t OnWatch(const TargetProcess& process, std::span<const uint8_t> record) override;
  void OnMark(const TargetProcess& process, const record_header& header,
              std::span<const uint8_t> mark) override;
  void OnStack(const TargetProcess& process, int32_t tid, const CallTracker::Sighting& sighting,
               const PythonStack* python) override;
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
  RawEvents* output_;
  std::vector<std::unique_ptr<BoundarySource>> sources_;
  bool has_seen_go_ = false;  // Its names look like Python's, and a stripped program has none.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_STEP_SOURCES_H_
