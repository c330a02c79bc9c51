// report, and what the commands that read recordings share.
#include <fcntl.h>

#include <algorithm>
#include <iostream>

#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/report/json_report.h"
#include "tools/report/step_detail.h"
#include "tools/report/text_report.h"

namespace stepscope {
namespace {

std::string NoSuchStep(const RunData& run, const StepChoice& choice) {
  using Entry = RunData::StepEntry;
  if (!choice.job_index) {
    return absl::StrCat("no step ", choice.index.value_or(0), "; ",
                        run.steps().empty()
                            ? "it has no steps at all, so leave out --step-index"
                            : absl::StrCat("give a --step-index from 0 to ",
                                           std::ranges::max(run.steps(), {}, &Entry::index).index));
  }
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (const Entry& step : run.steps()) {
    least = std::min(least, step.job_index.value_or(least));
    most = std::max(most, step.job_index.value_or(most));
  }
  if (least > most) return "none of the job's own step numbers; use --step-index";
  return absl::StrCat("no such step; give a --job-step from ", least, " to ", most,
                      choice.index ? ", or leave out --step-index" : "");
}

absl::Status Report(const std::string& path, bool json, const StepChoice& choice) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRecording(path));
  RunData run;
  ASSIGN_OR_RETURN(const RecordingState state, LoadRun(file.get(), path, &run));
  const auto is_chosen = [&](const RunData::StepEntry& step) { return choice.Has(step); };
  if (!choice.is_any() && std::ranges::none_of(run.steps(), is_chosen))
    return absl::NotFoundError(absl::StrCat(path, " has ", NoSuchStep(run, choice)));
  if (json) {
    WriteJsonReport(run, choice, std::cout);
  } else if (!choice.is_any()) {
    const char* separator = "";
    for (const RunData::StepEntry& entry : run.steps()) {
      if (!choice.Has(entry) || run.IsStartUpWindow(entry)) continue;
      std::cout << std::exchange(separator, "\n")
                << StepDetail(run.Unpack(entry), run.outline().run());
    }
  } else {
    std::cout << TextReport(run);
    const std::string& error = run.outline().end().error();
    if (!error.empty())
      std::cout << "\nThe run ended with an error\n  " << Printable(error) << "\n";
  }
  return EndReading(state);
}

}  // namespace

absl::StatusOr<UniqueFd> OpenRecording(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid())
    return WithRemedy(ErrnoError("cannot read ", path),
                      "give a file that run or attach wrote with -o");
  return file;
}

absl::Status FlushOutput() {
  if (std::cout.flush()) return absl::OkStatus();
  return WithRemedy(ErrnoError("cannot write the output"), "send it somewhere with room");
}

absl::Status EndReading(const RecordingState& state) {
  RETURN_IF_ERROR(FlushOutput());
  if (state.damaged) return absl::DataLossError(state.remark);
  if (!state.remark.empty()) Say(state.remark);
  return absl::OkStatus();
}

absl::StatusOr<RecordingState> LoadRun(int fd, absl::string_view name, RunData* run) {
  absl::StatusOr<RecordingState> state =
      ReadRecording(fd, name, [run](const v1::Batch& batch) { run->Add(batch); });
  run->Finish();
  return state;
}

int ReportMain(std::span<const std::string> arguments) {
  bool json = false;
  StepChoice choice;
  FlagSet flags("stepscope report FILE [OPTIONS]\n\nPrints a recording's report.");
  flags.AddSwitch("--json", "every step, as JSON", &json);
  flags.AddInteger("--step-index N", "only this step, in full", 0, INT64_MAX,
                   [&](int64_t index) { choice.index = index; });
  flags.AddInteger("--job-step N", "only the steps that the job itself numbers so, in full",
                   INT64_MIN, INT64_MAX, [&](int64_t number) { choice.job_index = number; });
  return RunCommand(flags, arguments, {"FILE"}, [&](const auto& operands) {
    return ExitCodeOf(Report(operands[0], json, choice));
  });
}

}  // namespace stepscope
