#ifndef STEPSCOPE_DAEMON_RUN_SETTINGS_H_
#define STEPSCOPE_DAEMON_RUN_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "analysis/stages/item_counts.h"
#include "collector/collector.h"
#include "collector/process/launcher.h"
#include "collector/process/procfs.h"
#include "daemon/config/attach_options.h"
#include "daemon/governor.h"
#include "proto/state.pb.h"
#include "steps/step_sources.h"
#include "timeline/timeline.h"

namespace stepscope {

// A request that has been checked, in the forms that the pipeline's parts take.
struct RunSettings {
  // Uses no privilege and does not touch the process.
  static absl::StatusOr<RunSettings> From(const v1::AttachRequest& request, int32_t pid);

  // Takes the run's description, and where it had got to.
  void Adopt(const v1::SavedAttachment& saved, uint32_t granted_hz);

  CollectorOptions collector;
  StepOptions steps;
  std::optional<TimeWindows> windows;
  int64_t duration_ns = 0;
  bool live = false;  // Someone watches it.
  v1::Run run;        // Without what Describe adds.

  // The daemon adds these.
  std::optional<CpuBudget> cpu_budget;
  uint32_t full_hz = 0;
  int64_t memory_budget = INT64_MAX;
  std::vector<Notice> warnings;
  bool kept = false;
  v1::RunPosition position;  // Empty unless the run is resumed.
};

// Nothing if the collector cannot be told of such a place.
std::optional<ItemCounter> CounterAt(const CountingPlace& wanted);

// Adds a new id, the start time, and what the process says of itself.
void Describe(const Redaction& redaction, const ProcStat& stat, v1::Run* run);

// Fills in a missing job or rank.
void TakeJob(const JobMembership& membership, v1::Run* run);

// Whether someone has asked for this very run, here or through the orchestrator.
inline bool IsTyped(const v1::Run& run) {
  return run.origin() == v1::ORIGIN_COMMAND || run.origin() == v1::ORIGIN_ORCHESTRATOR;
}

// Cuts long names, so that a list of all runs fits in one message.
void Abridge(v1::Run* run);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_RUN_SETTINGS_H_
