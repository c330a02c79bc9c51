#ifndef STEPSCOPE_TOOLS_CLI_COMMAND_MAIN_H_
#define STEPSCOPE_TOOLS_CLI_COMMAND_MAIN_H_

#include <span>
#include <string>

namespace stepscope {

// stepscope: the command line.
int CommandMain(std::span<const std::string> arguments);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_COMMAND_MAIN_H_
