#ifndef STEPSCOPE_TOOLS_CLI_TERMINAL_SCREEN_H_
#define STEPSCOPE_TOOLS_CLI_TERMINAL_SCREEN_H_

#include <memory>

#include "tools/cli/progress_display.h"

namespace stepscope {

// The full screen of top. Null unless the output is a terminal that can move its cursor.
std::unique_ptr<ProgressDisplay> OpenTerminalScreen();

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_TERMINAL_SCREEN_H_
