#ifndef STEPSCOPE_DAEMON_RUN_OUTPUTS_H_
#define STEPSCOPE_DAEMON_RUN_OUTPUTS_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/config.h"
#include "daemon/state/state_dir.h"
#include "exporter/batch_sink.h"
#include "model/notice.h"

namespace stepscope {

// What the operator has set. A reload replaces it for runs that start later.
struct Setup {
  Config config;
  std::shared_ptr<BatchSink> orchestrator;  // May be null.
  // Further sinks for a run. May be null.
  std::function<std::vector<std::shared_ptr<BatchSink>>(const v1::SavedAttachment&)> extras;
};

// Where one run's batches go: to its caller's file and to the orchestrator, or failing both, into
// a recording that the daemon keeps.
class RunOutputs {
 public:
  // `state` and `setup` are null without a daemon. `file` may be invalid.
  RunOutputs(const StateDir* state, const Setup* setup, UniqueFd file)
      : state_(state), setup_(setup), file_(std::move(file)) {}

  // Notes in `saved` what there will be. Returns a warning if that is less than was asked for.
  std::optional<Notice> Choose(v1::SavedAttachment* saved) const;
  // The run is also saved, if a later daemon would have to resume it or tell of its end.
  absl::StatusOr<std::vector<std::shared_ptr<BatchSink>>> Open(const v1::SavedAttachment& saved);
  // Lets go of what was saved for a run that has ended.
  static void Forget(const StateDir& state, const std::string& run_id);

 private:
  const StateDir* state_;
  const Setup* setup_;
  UniqueFd file_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_RUN_OUTPUTS_H_
