// report, and what the commands that read recordings share.
#include <algorithm>
#include <iostream>

#include "base/command.h"
#include "base/status.h"
#include "base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading_options.h"
#include "tools/report/json_report.h"
#include "tools/report/step_detail.h"
#include "tools/report/text_report.h"

namespace stepscope {
namespace {

std::string NoSuchStep(const RunData& run, const StepChoice& choice) {
  uint64_t last_index = 0;
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  for (const auto& [name, tally] : run.tallies()) {
    last_index = std::max(last_index, tally.last_index);
    least = std::min(least, tally.least_job_index);
    most = std::max(most, tally.most_job_index);
  }
  if (!choice.job_index) {
    return absl::StrCat("no step ", choice.index.value_or(0), "; ",
                        run.outline().summary().step_count() == 0
                            ? "it has no steps at all, so leave out --step-index"
                            : absl::StrCat("give a --step-index from 0 to ", last_index));
  }
  if (least > most) return "none of the job's own step numbers; use --step-index";
  return absl::StrCat("no such step; give a --job-step from ", least, " to ", most,
                      choice.index ? ", or leave out --step-index" : "");
}

absl::Status Report(const std::string& path, bool json, const StepChoice& choice,
                    ReadingOptions& reading) {
  ASSIGN_OR_RETURN(RecordingFile file, RecordingFile::Open(path));
  bool has_chosen = choice.is_any();
  RunData run;
  RETURN_IF_ERROR(run.Load(
      [&](const std::function<void(const v1::Batch&)>& visit) {
        return file.source()([&](const v1::Batch& batch) {
          has_chosen = has_chosen || std::ranges::any_of(batch.steps(), [&](const v1::Step& step) {
                         return choice.Has(step);
                       });
          reading.Visit(batch, visit);
        });
      },
      [&](const v1::Step& step) { return !choice.is_any() && choice.Has(step); }));
  if (!has_chosen) return absl::NotFoundError(absl::StrCat(path, " has ", NoSuchStep(run, choice)));
  if (json) {
    RETURN_IF_ERROR(WriteJsonReport(run, choice, std::cout));
  } else if (!choice.is_any()) {
    const char* separator = "";
    RETURN_IF_ERROR(choice.Visit(run, [&](const v1::Step& step) {
      if (!run.HasStartUpWindows(step.name()))
        std::cout << std::exchange(separator, "\n")
                  << StepDetail(step, run.outline().run(),
                                run.ExplanationsOf(step.name())[step.index()].text());
    }));
  } else {
    std::cout << TextReport(run);
    const std::string& error = run.outline().end().error();
    if (!error.empty())
      std::cout << "\nThe run ended with an error\n  " << Printable(error) << "\n";
  }
  return EndReading(file.state());
}

}  // namespace

absl::Status EndReading(const RecordingState& state) {
  RETURN_IF_ERROR(FlushOutput());
  if (state.damaged) return absl::DataLossError(state.remark);
  if (!state.remark.empty()) Say(state.remark);
  return absl::OkStatus();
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
  ReadingOptions reading;
  reading.AddTo(flags);
  return RunCommand(flags, arguments, {"FILE"}, [&](const auto& operands) {
    return ExitCodeOf(Report(operands[0], json, choice, reading));
  });
}

}  // namespace stepscope
