#ifndef STEPSCOPE_DAEMON_RESUMPTION_H_
#define STEPSCOPE_DAEMON_RESUMPTION_H_

#include <map>
#include <string>

#include "daemon/attachments.h"

namespace stepscope {

// Takes up the attachments that an earlier daemon has saved, and ends the runs of those that cannot
// go on. `files` are the -o files that systemd has held, by run id.
void ResumeSaved(Attachments& attachments, std::map<std::string, UniqueFd> files);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_RESUMPTION_H_
