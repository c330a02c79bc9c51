#ifndef STEPSCOPE_TOOLS_CLI_REMOTE_ATTACH_H_
#define STEPSCOPE_TOOLS_CLI_REMOTE_ATTACH_H_

#include <string>

#include "absl/status/status.h"
#include "tools/cli/fleet.h"
#include "tools/cli/record_options.h"

namespace stepscope {

// attach --node. In the foreground it follows the run through the orchestrator, and then fetches it
// for the report.
absl::Status AttachOnNode(const FleetOptions& fleet_options, const RecordOptions& options,
                          int32_t pid);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_REMOTE_ATTACH_H_
