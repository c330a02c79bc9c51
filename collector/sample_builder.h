#ifndef STEPSCOPE_COLLECTOR_SAMPLE_BUILDER_H_
#define STEPSCOPE_COLLECTOR_SAMPLE_BUILDER_H_

#include <cstdint>
#include <optional>
#include <span>

#include "collector/bpf/records.h"
#include "collector/known_waits.h"
#include "collector/observer.h"
#include "collector/perf/sampling_event.h"
#include "collector/probes/debug_registers.h"
#include "collector/reasons/cpu_limits.h"
#include "collector/reasons/wait_targets.h"
#include "collector/stack_composer.h"
#include "collector/symbols/raw_events.h"
#include "collector/target_tree.h"
#include "collector/unwind/unwinder.h"

namespace stepscope {

// Turns the kernel's stack records into weighted samples with unwound stacks.
class SampleBuilder {
 public:
  // What one sample stands for.
  struct Intervals {
    int64_t cpu_ns;
    int64_t wait_ns;
  };

  SampleBuilder(const SamplingEvent& event, Runtime* runtime, DebugRegisters* registers,
                Observer* observer, CpuLimits* limits, StandingWaits* standing, RawEvents* output)
      : intervals_{event.interval_ns(), event.interval_ns()},
        even_intervals_(event.is_clock()),
        runtime_(runtime),
        registers_(registers),
        observer_(observer),
        limits_(limits),
        standing_(standing),
        output_(output) {}

  // `managed_record` may be empty.
  void Add(TargetThread& thread, const stack_record& record, std::span<const uint8_t> user_stack,
           std::span<const uint8_t> managed_record);
  // The stack of a record that is no sample of time. It is valid until the next call, and null if
  // there is none.
  const RawStack* StackOf(TargetThread& thread, const stack_record& record,
                          std::span<const uint8_t> user_stack,
                          std::span<const uint8_t> managed_record);

  // Runtimes can be read from here on. Earlier stacks that lack their frames are left out.
  void set_attached_ns(int64_t time_ns) { attached_ns_ = time_ns; }
  void set_intervals(const Intervals& intervals) { intervals_ = intervals; }
  // What the CPU samples so far stand for.
  int64_t sampled_cpu_ns() const { return sampled_cpu_ns_; }

 private:
  // Valid until the next one is composed.
  struct Composed {
    const NativeStack& native;
    const ManagedStack* managed;  // Null if the process has no runtime.
    const RawStack& raw;
  };

  void AddShortPreemption(TargetThread& thread, const stack_record& record);
  // Nothing if the stack would lack its runtime's frames.
  std::optional<Composed> Compose(TargetThread& thread, const stack_record& record,
                                  const StackCopy& copy, std::span<const uint8_t> managed_record);
  // Fills `native_`.
  void Unwind(const TargetProcess& process, const stack_record& record, const StackCopy& copy);
  Sample CpuSample(TargetThread& thread, const stack_record& record) const;
  Sample WaitSample(const TargetThread& thread, const stack_record& record) const;

  Intervals intervals_;
  int64_t attached_ns_ = INT64_MAX;
  int64_t sampled_cpu_ns_ = 0;
  const bool even_intervals_;
  Runtime* runtime_;
  DebugRegisters* registers_;
  Observer* observer_;
  CpuLimits* limits_;
  StandingWaits* standing_;
  RawEvents* output_;
  Unwinder unwinder_;
  KnownWaits known_waits_;
  ListenerWaits listeners_;
  NativeStack native_;
  RawStack raw_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SAMPLE_BUILDER_H_
