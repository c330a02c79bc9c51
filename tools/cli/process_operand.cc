#include "tools/cli/process_operand.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <ranges>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/command.h"
#include "base/redaction.h"
#include "base/text.h"
#include "collector/process/procfs.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr size_t kListedMatches = 30;

// "stepscope top train.py" and "sudo stepscope run -- python3 train.py" only speak of a job.
bool IsOwnCommand(const std::vector<std::string>& words) {
  const auto begins_one = [](const std::string& program, const std::string& next) {
    return BaseName(program) == "stepscope" &&
           IsOneOf(next, {"run", "attach", "diagnose", "dump", "top", "detach"});
  };
  return std::ranges::adjacent_find(words, begins_one) != words.end();
}

bool HasWord(int pid, const std::string& name) {
  const std::vector<std::string> words = ReadProcStrings(pid, "cmdline");
  if (words.empty() || IsOwnCommand(words)) return false;
  // A server that sets its title has it all in the first word, as in "gunicorn: master [app]".
  std::vector<absl::string_view> parts = absl::StrSplit(words[0], absl::ByAnyChar(" :[]"));
  parts.insert(parts.end(), words.begin(), words.end());
  return ReadStat(pid).value_or(ProcStat()).name == name ||
         std::ranges::any_of(parts, [&](absl::string_view part) {
           return part == name || absl::EndsWith(part, "/" + name);
         });
}

// The outermost process of each tree that matches.
std::vector<int> FindTrees(const std::string& name) {
  std::set<int> matches;
  for (const int pid : ListProcesses()) {
    if (pid != getpid() && HasWord(pid, name)) matches.insert(pid);
  }
  const auto is_own = [](int pid) {
    return std::ranges::count(ProcStatus(pid).Numbers("Uid"), geteuid()) > 0;
  };
  if (geteuid() != 0 && std::ranges::any_of(matches, is_own))
    std::erase_if(matches, std::not_fn(is_own));
  std::vector<int> roots;
  std::ranges::copy_if(matches, std::back_inserter(roots), [&](int pid) {
    return std::ranges::none_of(ListAncestors(pid),
                                [&](int other) { return matches.contains(other); });
  });
  return roots;
}

int RunOnName(const std::string& name, const std::function<int(int32_t)>& body) {
  const std::vector<int> roots = FindTrees(name);
  if (roots.size() == 1) return body(roots[0]);
  if (roots.empty()) {
    Say(absl::StrCat("no process has the word '", name,
                     "' in its command line; find the PID with pgrep or ps"));
    return kExitFailure;
  }
  Say(absl::StrCat("'", name, "' matches ", roots.size(),
                   " process trees; give one of their PIDs"));
  Table table({">PID", "COMMAND"});
  for (const int pid : roots | std::views::take(kListedMatches)) {
    table.Add(
        {absl::StrCat(pid),
         ValidUtf8(absl::StrJoin(Redaction().Apply(ReadProcStrings(pid, "cmdline")), " "), 100)});
  }
  std::cerr << table.Render();
  return kExitUsage;
}

}  // namespace

int RunOnProcess(FlagSet& flags, std::span<const std::string> arguments,
                 const std::function<int(int32_t)>& body, const std::function<bool()>& is_remote) {
  std::string flagged;
  flags.AddString("-p, --pid PID", "the process, in place of the operand", &flagged);
  return RunCommand(flags, arguments, {"[PID]"}, [&](const std::vector<std::string>& operands) {
    const std::string& word = operands.empty() ? flagged : operands[0];
    if (word.empty() || (!operands.empty() && !flagged.empty())) {
      Say(absl::StrCat(word.empty() ? "PID is missing" : "the process is given twice",
                       "; usage: ", flags.Synopsis()));
      return kExitUsage;
    }
    if (int32_t pid = 0; absl::SimpleAtoi(word, &pid) && pid > 0) return body(pid);
    if (!std::ranges::all_of(word, absl::ascii_isdigit) && !(is_remote && is_remote()))
      return RunOnName(word, body);
    Say(absl::StrCat("'", word, "' is not a PID; find the number with pgrep or ps"));
    return kExitFailure;
  });
}

}  // namespace stepscope
