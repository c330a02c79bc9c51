#ifndef STEPSCOPE_BASE_COMMAND_H_
#define STEPSCOPE_BASE_COMMAND_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/flags.h"

namespace stepscope {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// Says an error as one line, and returns the exit code for it; 0 for success.
int ExitCodeOf(const absl::Status& status);

// Of std::cout.
absl::Status FlushOutput();

// Parses the arguments, answers --help and --version, and else runs `body` on the operands. There
// must be one for each of `operand_names`; a last name that ends in "..." takes any more, and one
// in brackets may be left out.
int RunCommand(const FlagSet& flags, std::span<const std::string> arguments,
               const std::vector<std::string>& operand_names,
               const std::function<int(const std::vector<std::string>&)>& body);

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_COMMAND_H_
