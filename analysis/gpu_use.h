#ifndef STEPSCOPE_ANALYSIS_GPU_USE_H_
#define STEPSCOPE_ANALYSIS_GPU_USE_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "analysis/coarse_series.h"
#include "analysis/step_totals.h"
#include "profile/code_paths.h"
#include "proto/events.pb.h"

namespace stepscope {

// What a run's GPUs did, and what may be concluded from that. Its size is bounded.
class GpuUse {
 public:
  void Add(const v1::Batch& batch, CodePaths::Reader& stacks);

  // Whether most of a line's waits for a device are in synchronisations and copies, and not
  // launches.
  bool Synchronises(const TimeBreakdown& time, const CodeSite& line, const CodePaths& paths) const;
  // For the steps of process `pid`. `device_wait` is the finding about their waits for the device,
  // or null. A finding that they are GPU-bound takes its text in.
  std::vector<v1::Finding> Find(const StepTotals& totals, int32_t pid, bool has_ranks,
                                v1::Finding* device_wait, const CodePaths& paths) const;

 private:
  // A mean over the time for which a quantity was known.
  struct Mean {
    double sum = 0;
    double known_ns = 0;

    double value() const { return known_ns > 0 ? sum / known_ns : 0; }
  };
  struct Readings {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    double read_ns = 0;
    Mean utilization;
    Mean sm_activity;
    Mean power;
    std::array<double, v1::GpuReading::Throttle_ARRAYSIZE> throttled_ns{};
    bool is_shared = false;

    void Append(const Readings& later);
  };
  struct Gpu {
    std::vector<int32_t> pids;
    CoarseSeries<Readings> readings;
  };
  // One GPU during the steps.
  struct Use : Readings {
    uint32_t gpu = 0;
  };

  std::vector<Use> UsesDuring(const SteadySteps& steps, int32_t pid) const;
  static std::optional<v1::Finding> FindIdle(const Use& use, const StepTotals& totals,
                                             const CodePaths& paths);
  static std::optional<v1::Finding> FindThrottling(const Use& use);
  static void JudgeWait(const Use& use, bool has_ranks, v1::Finding* wait);

  std::map<uint32_t, Gpu> gpus_;
  absl::flat_hash_set<PathId> synchronising_paths_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_GPU_USE_H_
