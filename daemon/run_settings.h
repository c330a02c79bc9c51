#ifndef STEPSCOPE_DAEMON_RUN_SETTINGS_H_
#define STEPSCOPE_DAEMON_RUN_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "collector/collector.h"
#include "proto/control.pb.h"
#include "timeline/timeline.h"

namespace stepscope {

inline constexpr uint32_t kDefaultHz = 99;
inline constexpr uint32_t kMaxHz = 20'000;
inline constexpr int64_t kShortestWindowNs = 1'000'000;

// A request that has been checked, in the forms that the pipeline's parts take.
struct RunSettings {
  // Uses no privilege and does not touch the process.
  static absl::StatusOr<RunSettings> From(const v1::AttachRequest& request, int32_t pid);

  CollectorOptions collector;
  std::optional<Timeline::Windows> windows;
  int64_t duration_ns = 0;
  v1::Run run;  // Without what Describe adds.
};

// Adds a new id, the host, the start time, and what the process says of itself.
void Describe(v1::Run* run);

// Fills in a missing job or rank from the variables of torchrun, Slurm and MPI.
void TakeJobFromEnvironment(std::span<const std::string> environment, v1::Run* run);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_RUN_SETTINGS_H_
