#ifndef STEPSCOPE_DAEMON_RUN_METER_H_
#define STEPSCOPE_DAEMON_RUN_METER_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "collector/collector.h"
#include "daemon/governor.h"
#include "daemon/memory_account.h"
#include "daemon/run_settings.h"

namespace stepscope {

// Measures what one run costs, and holds it to its budget.
class RunMeter {
 public:
  // Adds its thread's CPU to the run's, and its allocations to the run's memory.
  class Worker {
   public:
    explicit Worker(RunMeter* meter);
    ~Worker() { Report(); }
    void Report();

   private:
    RunMeter* meter_;
    const MemoryAccount::Scope memory_;
    int64_t reported_ns_;
    int64_t reported_one_off_ns_;
  };

  // `settings` must outlive it.
  explicit RunMeter(const RunSettings* settings) : settings_(*settings) {}

  // These two are for the thread that has the collector. The first puts back what was changed
  // before a restart. If the second changes something, it adds a notice to the collector's output.
  std::optional<v1::Adjustment> Begin(StepSources& steps, int64_t now_ns);
  std::optional<v1::Adjustment> Govern(Collector& collector, StepSources& steps, int64_t now_ns);
  // For one thread. It includes the cost from before a restart.
  v1::Cost Cost(const CollectorCounts& counts);

  // These are thread-safe.
  void set_ring_bytes(size_t bytes) { ring_bytes_ = static_cast<int64_t>(bytes); }
  int64_t memory_bytes() const { return memory_.bytes() + ring_bytes_; }
  int64_t spare_bytes() const { return settings_.memory_budget - memory_bytes(); }

 private:
  Usage CpuSoFar();

  const RunSettings& settings_;
  const MemoryAccount memory_;
  std::atomic<int64_t> ring_bytes_ = 0;  // It orders nothing else.
  std::mutex cpu_mutex_;
  Usage cpu_;  // Only its two CPU times, which must be read together.

  int64_t peak_bytes_ = 0;
  int64_t judged_ns_ = 0;
  uint32_t hz_ = 0;
  std::optional<Governor> governor_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_RUN_METER_H_
