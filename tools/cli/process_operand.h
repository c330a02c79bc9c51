#ifndef STEPSCOPE_TOOLS_CLI_PROCESS_OPERAND_H_
#define STEPSCOPE_TOOLS_CLI_PROCESS_OPERAND_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/flags.h"

namespace stepscope {

// As RunCommand, for a command about one process. The user gives its PID, with or without -p, or a
// word of its command line. `is_remote` is asked once the flags are parsed.
int RunOnProcess(FlagSet& flags, std::span<const std::string> arguments,
                 const std::function<int(int32_t pid)>& body,
                 const std::function<bool()>& is_remote = nullptr);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_PROCESS_OPERAND_H_
