#ifndef STEPSCOPE_DAEMON_DAEMON_MAIN_H_
#define STEPSCOPE_DAEMON_DAEMON_MAIN_H_

#include <span>
#include <string>

namespace stepscope {

// stepscoped: attaches to processes, on request or by rule, and exports their steps.
int DaemonMain(std::span<const std::string> arguments);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_DAEMON_MAIN_H_
