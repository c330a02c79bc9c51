#include "base/command.h"

#include <cstdio>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/version.h"

namespace stepscope {

int ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return 0;
  Say(status.message());
  return kExitFailure;
}

absl::Status FlushOutput() {
  if (std::cout.flush()) return absl::OkStatus();
  return WithRemedy(ErrnoError("cannot write the output"), "send it somewhere with room");
}

int RunCommand(const FlagSet& flags, std::span<const std::string> arguments,
               const std::vector<std::string>& operand_names,
               const std::function<int(const std::vector<std::string>&)>& body) {
  if (arguments.size() == 1 && arguments[0] == "--version") {
    std::printf("stepscope %s\n", kVersion);
    return 0;
  }
  const absl::StatusOr<FlagSet::Operands> parsed = flags.Parse(arguments);
  if (!parsed.ok()) {
    Say(parsed.status().message());
    return kExitUsage;
  }
  if (parsed->help) {
    std::fputs(flags.Help().c_str(), stdout);
    return 0;
  }
  const std::vector<std::string>& words = parsed->words;
  const bool open_ended = !operand_names.empty() && operand_names.back().ends_with("...");
  const bool may_lack_last = !operand_names.empty() && operand_names.back().starts_with('[');
  if (words.size() + (may_lack_last ? 1 : 0) < operand_names.size()) {
    Say(absl::StrCat(operand_names[words.size()], " is missing; usage: ", flags.Synopsis()));
  } else if (words.size() > operand_names.size() && !open_ended) {
    Say(absl::StrCat("unexpected argument '", words[operand_names.size()],
                     "'; usage: ", flags.Synopsis()));
  } else {
    return body(words);
  }
  return kExitUsage;
}

}  // namespace stepscope
