#ifndef STEPSCOPE_TOOLS_CLI_OWN_SERVICE_H_
#define STEPSCOPE_TOOLS_CLI_OWN_SERVICE_H_

#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/daemon_link.h"

namespace stepscope {

// A link to the daemon or, if none is running, to the daemon's own code on a thread here.
absl::StatusOr<DaemonLink> ConnectOrServeSelf(const std::string& socket);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_OWN_SERVICE_H_
