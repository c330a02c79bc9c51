#include <algorithm>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/str_format.h"
#include "analysis/difference.h"
#include "base/command.h"
#include "base/status.h"
#include "daemon/config/attach_options.h"
#include "proto/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading_options.h"
#include "tools/report/difference_report.h"

namespace stepscope {
namespace {

constexpr int kExitSlower = 3;
constexpr int kExitNotComparable = 4;

struct DiffOptions {
  std::string name;
  bool json = false;
  std::optional<double> fail_over;
  ReadingOptions reading;
};

absl::Status Read(const std::string& path, ReadingOptions& reading, RunState* run) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRecording(path));
  const auto add = [&](const v1::Batch& batch) {
    reading.Visit(batch, std::bind_front(&RunState::Add, run));
  };
  ASSIGN_OR_RETURN(const RecordingState state, ReadRecording(file.get(), path, add));
  if (state.damaged) return absl::DataLossError(state.remark);
  if (!state.remark.empty()) Say(state.remark);
  return absl::OkStatus();
}

int GateOn(const v1::Difference& difference, double fail_over) {
  if (difference.verdict() == v1::Difference::VERDICT_UNKNOWN) {
    Say("--fail-over needs a verdict; see above for how to get one");
    return kExitNotComparable;
  }
  if (difference.verdict() != v1::Difference::VERDICT_SLOWER || difference.change() <= fail_over)
    return 0;
  Say(absl::StrFormat("the second run is %.1f%% slower, which is over the limit of %g%%",
                      100 * difference.change(), 100 * fail_over));
  return kExitSlower;
}

int Diff(const std::string& first, const std::string& second, DiffOptions& options) {
  const auto paths = std::make_shared<CodePaths>(CodePaths::Matching::kByFileName);
  RunState before(paths);
  RunState after(paths);
  absl::Status read = Read(first, options.reading, &before);
  if (read.ok()) read = Read(second, options.reading, &after);
  if (!read.ok()) return ExitCodeOf(read);
  const absl::StatusOr<v1::Difference> difference =
      CompareRuns({before, first}, {after, second}, options.name,
                  std::min(options.fail_over.value_or(1), kExplainedChange));
  if (!difference.ok()) {
    Say(difference.status().message());
    return options.fail_over ? kExitNotComparable : kExitFailure;
  }
  std::cout << (options.json ? ToJson(*difference) + "\n"
                             : DifferenceReport(*difference, first, second));
  const int flushed = ExitCodeOf(FlushOutput());
  return flushed != 0 || !options.fail_over ? flushed : GateOn(*difference, *options.fail_over);
}

}  // namespace

int DiffMain(std::span<const std::string> arguments) {
  DiffOptions options;
  FlagSet flags(
      "stepscope diff FIRST SECOND [OPTIONS]\n\nSays whether the steps of the second recording are "
      "slower than those of the first, and why.");
  flags.AddString("--name STEP", "the steps to compare, if the runs have several kinds",
                  &options.name);
  flags.Add("--fail-over SHARE",
            "exit with 3 if SECOND is slower by more than this and the noise, and with 4 if there "
            "is no verdict",
            [&](const std::string& text) {
              return (options.fail_over = ParseShare(text)) ? "" : kShareExample;
            });
  flags.AddSwitch("--json", "as JSON", &options.json);
  options.reading.AddTo(flags);
  return RunCommand(flags, arguments, {"FIRST", "SECOND"},
                    [&](const auto& operands) { return Diff(operands[0], operands[1], options); });
}

}  // namespace stepscope
