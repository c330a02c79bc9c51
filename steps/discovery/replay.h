#ifndef STEPSCOPE_STEPS_DISCOVERY_REPLAY_H_
#define STEPSCOPE_STEPS_DISCOVERY_REPLAY_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "model/event.h"
#include "steps/discovery/observation.h"

namespace stepscope {

// Runs discovery on a trace that a run has saved, and returns what it outputs. The probes are those
// that the run had, whatever discovery asks for now. A site that the run never named is called by
// its number. `alter` may change each event first, or drop it by returning false.
absl::StatusOr<std::vector<Event>> Replay(const std::string& compressed_trace,
                                          const std::function<bool(TargetEvent&)>& alter = nullptr);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_REPLAY_H_
