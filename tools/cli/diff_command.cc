#include <algorithm>
#include <iostream>
#include <map>
#include <memory>

#include "analysis/difference.h"
#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/batch.h"
#include "proto/json.h"
#include "tools/cli/commands.h"
#include "tools/report/findings_section.h"

namespace stepscope {
namespace {

struct Recorded {
  RunState state;
  std::map<std::string, StepLengths> walls;  // Of whole steps, by name.

  int64_t Median(const std::string& name) { return walls[name].Percentile(50).wall_ns; }
};

absl::Status Read(const std::string& path, Recorded* run) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRecording(path));
  const auto add = [run](const v1::Batch& batch) {
    run->state.Add(batch);
    for (const v1::Step& step : batch.steps()) {
      if (IsWhole(step)) run->walls[step.name()].Add({step.wall_ns()});
    }
  };
  ASSIGN_OR_RETURN(const RecordingState state, ReadRecording(file.get(), path, add));
  if (state.damaged) return absl::DataLossError(state.remark);
  if (!state.remark.empty()) Say(state.remark);
  return absl::OkStatus();
}

absl::Status Diff(const std::string& first, const std::string& second, const std::string& name,
                  bool json) {
  const auto paths = std::make_shared<CodePaths>();
  Recorded before{RunState(paths)};
  Recorded after{RunState(paths)};
  RETURN_IF_ERROR(Read(first, &before));
  RETURN_IF_ERROR(Read(second, &after));
  ASSIGN_OR_RETURN(v1::Difference difference,
                   CompareRuns(before.state, first, after.state, second, name));
  difference.mutable_before()->set_median_ns(before.Median(difference.before().series()));
  difference.mutable_after()->set_median_ns(after.Median(difference.after().series()));
  std::cout << (json ? ToJson(difference) + "\n" : DifferenceReport(difference, first, second));
  return FlushOutput();
}

}  // namespace

int DiffMain(std::span<const std::string> arguments) {
  bool json = false;
  std::string name;
  FlagSet flags(
      "stepscope diff FIRST SECOND [OPTIONS]\n\nSays why the steps of one recording are slower "
      "than "
      "those of another.");
  flags.AddString("--name STEP", "the steps to compare, if the runs have several kinds", &name);
  flags.AddSwitch("--json", "as JSON", &json);
  return RunCommand(flags, arguments, {"FIRST", "SECOND"}, [&](const auto& operands) {
    return ExitCodeOf(Diff(operands[0], operands[1], name, json));
  });
}

}  // namespace stepscope
