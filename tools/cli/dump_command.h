#ifndef STEPSCOPE_TOOLS_CLI_DUMP_COMMAND_H_
#define STEPSCOPE_TOOLS_CLI_DUMP_COMMAND_H_

#include <span>
#include <string>

namespace stepscope {

// Takes the arguments after the command's name, and returns the exit code.
int DumpMain(std::span<const std::string> arguments);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_DUMP_COMMAND_H_
