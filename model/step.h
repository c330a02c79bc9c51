#ifndef STEPSCOPE_MODEL_STEP_H_
#define STEPSCOPE_MODEL_STEP_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/event.h"

namespace stepscope {

// What the timeline tells the exporter.

// A sample says which series it fell in with one bit each.
inline constexpr size_t kMaxSeries = 32;

struct FunctionTime {
  FunctionPtr function;
  int64_t wall_ns = 0;
  int64_t cpu_ns = 0;
  int64_t self_wall_ns = 0;
  int64_t self_cpu_ns = 0;
};

// What another thread did during a step, from its samples.
struct OtherThread {
  ThreadId thread;
  std::string name;
  int64_t cpu_ns = 0;
  int64_t blocked_ns = 0;
  std::vector<FunctionTime> functions;
};

struct GilHolder {
  ThreadId thread;
  std::string name;
  int64_t wait_ns = 0;
};

struct StepRef {
  uint32_t series = 0;
  uint64_t index = 0;
  bool operator==(const StepRef&) const = default;
};

struct Step {
  StepRef id;
  std::optional<StepRef> parent;
  uint32_t depth = 0;
  ThreadId thread;
  uint64_t track = 0;  // Zero for the thread itself.
  TrackKind track_kind = TrackKind::kThread;
  int64_t longest_run_ns = 0;
  std::optional<int64_t> job_index;
  std::optional<int64_t> outer_index;
  int64_t start_ns = 0;
  TimeSplit time;
  StepStatus status = StepStatus::kOk;
  std::string failure;
  bool sampled_boundary = false;
  int64_t boundary_error_ns = 0;
  bool began_before_attach = false;
  bool incomplete = false;  // A gap touches it.
  uint64_t sample_count = 0;
  std::vector<FunctionTime> functions;  // Most wall time first.
  std::vector<OtherThread> other_threads;
  int64_t other_cpu_ns = 0;
  int64_t gil_wait_ns = 0;             // Part of the blocked time.
  int64_t gc_ns = 0;                   // Part of the CPU time.
  std::vector<GilHolder> gil_holders;  // The longest waited for first.
  std::array<int64_t, kReasonCount> reasons{};
  MemoryUse memory;  // The faults during it, and the memory at its end.
  int64_t memory_growth_bytes = 0;
  std::optional<int32_t> rank;
  std::string command;
  std::optional<int32_t> exit_status;
  std::shared_ptr<const StepLabels> labels;  // May be null.
};

// A thread as it was when it started, changed or ended.
struct ThreadRecord {
  ThreadStart start;
  std::optional<ThreadEnd> end;
  ThreadFacts facts;
};

class TimelineSink {
 public:
  virtual ~TimelineSink() = default;
  virtual void OnStep(const Step& step) = 0;
  // Bit N of `series_mask` is set if a step of series N was open on the sample's thread.
  virtual void OnSample(const Sample& sample, uint32_t series_mask) = 0;
  // A time for which a track with an open step did not run. An ongoing one is told again in full.
  virtual void OnSuspension(const Sample& /*suspension*/, uint32_t /*series_mask*/) {}
  virtual void OnWaitingTasks(const WaitingTasks& /*tasks*/) {}
  virtual void OnMemorySample(const MemorySample& /*sample*/) {}
  virtual void OnMemoryReading(const MemoryReading& /*reading*/) {}
  virtual void OnGpuReading(const GpuReading& /*reading*/) {}
  virtual void OnThread(const ThreadRecord& thread) = 0;
  virtual void OnSeries(const SeriesFound& series) = 0;
  virtual void OnItems(const ItemCount& items) = 0;
  virtual void OnGap(const Gap& gap) = 0;
  virtual void OnNotice(const Notice& notice) = 0;
  virtual void OnTrace(const TraceChunk& /*chunk*/) {}
};

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_STEP_H_
