#ifndef STEPSCOPE_ANALYSIS_CPU_SHORTAGE_H_
#define STEPSCOPE_ANALYSIS_CPU_SHORTAGE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "analysis/step_stream.h"
#include "profile/thread_history.h"
#include "proto/events.pb.h"

namespace stepscope {

// "2 of 8 CPUs (0-1) and a quota of 0.5 CPUs". Empty if they are not known.
std::string LimitsOf(const v1::Thread& thread);

// Tells why threads that are ready get no CPU.
class CpuShortage {
 public:
  void Add(const v1::Batch& batch, const ThreadHistory& history);
  // `steps` may be null.
  std::optional<v1::Finding> Find(const StepTotals* steps) const;
  // Whether the job has more busy threads than CPUs.
  bool IsSelfMade() const;
  // Threads that yield as they spin never seem to lack a CPU, though taking turns is most of what
  // they do. If there are too many of them, this adds that to a finding about spinning.
  bool AddCrowdOfSpinners(v1::Finding* finding) const;

 private:
  struct Demand {
    double running_ns = 0;
    double queued_ns = 0;
    double throttled_ns = 0;
    double spinning_ns = 0;  // Off the CPU, in the middle of a spin.

    double waiting_ns() const { return queued_ns + throttled_ns; }
    double ready_ns() const { return running_ns + waiting_ns(); }
    double off_cpu_ns() const { return waiting_ns() + spinning_ns; }
  };
  struct Period {
    Demand demand;
    std::map<int32_t, double> ready_ns;  // By thread.
  };
  // Threads that have the same limits.
  struct CpuPool {
    ThreadInfo example;
    Demand total;
    std::map<int64_t, Period> recent;
    // Of the earlier periods: the sum of their ready threads, each times its time off the CPU; and
    // that time, by the number of threads that were ready for much of the period.
    double weighted_threads = 0;
    std::map<int64_t, double> waiting_by_count;

    void Fold(const Period& period);
    // How many of them are ready while they have to wait: on average, and as a whole number.
    double BusyThreads() const;
    int64_t BusyThreadCount() const;
    bool crowds_itself() const;
  };

  const CpuPool* WorstPool() const;
  static void AddCause(const CpuPool& pool, v1::Finding* finding);

  std::map<std::string, CpuPool> pools_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_CPU_SHORTAGE_H_
