#ifndef STEPSCOPE_DAEMON_PROCESS_LIST_H_
#define STEPSCOPE_DAEMON_PROCESS_LIST_H_

#include <string>

#include "base/redaction.h"
#include "proto/fleet.pb.h"

namespace stepscope {

// The host's processes, for a user to choose from. It takes a quarter of a second, to see which
// are busy. Only what is left of a command after `redaction` is searched.
v1::ListProcessesResponse ListNodeProcesses(const std::string& search, const Redaction& redaction);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_PROCESS_LIST_H_
