#include "tools/report/text_report.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/batch.h"
#include "render/explanations.h"
#include "tools/report/findings_section.h"
#include "tools/report/notes.h"
#include "tools/report/profile_sections.h"
#include "tools/report/python_sections.h"
#include "tools/report/stage_section.h"
#include "tools/report/step_detail.h"
#include "tools/report/table.h"
#include "tools/report/tasks_section.h"

namespace stepscope {
namespace {

std::string CostLine(const v1::Summary& summary) {
  if (!summary.has_cost()) return "";
  const v1::Cost& cost = summary.cost();
  return absl::StrCat("  Profiler's cost: ", FormatDuration(cost.profiler_cpu_ns()),
                      " of CPU, about ", FormatDuration(cost.target_overhead_ns()),
                      " more in the job, and ", FormatBytes(cost.peak_memory_bytes()), "\n");
}

std::string InPod(const v1::Run& run) {
  if (!run.has_pod()) return "";
  const v1::Pod& pod = run.pod();
  return ", pod " + Printable(pod.name().empty() ? pod.uid() : pod.namespace_() + "/" + pod.name());
}

std::string Heading(const v1::Report& report) {
  const v1::Run& run = report.run();
  const v1::Summary& summary = report.summary();
  return absl::StrCat(ValidUtf8(Printable(absl::StrJoin(run.command(), " ")), 100), "\n  Process ",
                      run.pid(), " on ", Printable(NodeOf(run)), InPod(run),
                      run.job().empty() ? "" : ", job ", Printable(run.job()),
                      run.has_rank() ? absl::StrCat(", rank ", run.rank()) : "", ", run ", run.id(),
                      "\n  Began ", DateAndTime(run.start_unix_ns(), run), "\n  ",
                      FormatDuration(summary.duration_ns()), " at ", run.hz(), " Hz (",
                      Printable(run.event()), "): ", Plural(summary.sample_count(), "CPU sample"),
                      ", ", Plural(summary.wait_sample_count(), "wait"), ", ",
                      FormatCount(summary.lost_sample_count()), " lost\n", CostLine(summary));
}

std::string StepTable(const std::vector<SeriesSteps>& all) {
  Table table({"STEP", ">COUNT", ">FAILED", ">MEDIAN", ">P90", ">P99", ">MAX", ">CPU", ">RUN QUEUE",
               ">BLOCKED"});
  for (const SeriesSteps& steps : all) {
    const v1::SeriesSummary& totals = steps.totals;
    const auto at = [&](double share) {
      return steps.has_whole_steps() ? FormatDuration(steps.lengths.QuantileNs(share)) : "-";
    };
    table.Add({Shorten(totals.name(), 32), FormatCount(totals.step_count()),
               FormatCount(totals.failed_count()), at(0.5), at(0.9), at(0.99), at(1),
               Percent(totals.cpu_ns(), totals.wall_ns()),
               Percent(totals.run_queue_ns(), totals.wall_ns()),
               Percent(totals.blocked_ns(), totals.wall_ns())});
  }
  return absl::StrCat("\nSteps\n", table.Render());
}

std::string StepTimes(const RunData& run, const SeriesSteps& steps) {
  const bool windows = steps.series.kind() == v1::Series::KIND_WINDOW;
  std::vector<int64_t> times;
  std::ranges::copy(steps.tally.times | std::views::values, std::back_inserter(times));
  if (times.size() < 2) return "";
  return absl::StrCat(
      windows ? absl::StrCat("\nCPU of ", ThreadOfWindows(run, steps), " in each window")
              : "\nTimes of " + Shorten(steps.series.name(), 40) + " in order",
      ", from ", FormatDuration(steps.tally.least_time_ns), " to ",
      FormatDuration(std::ranges::max(times)), "\n  ", Sparkline(times, 76), "\n");
}

std::string SlowestSteps(const RunData& run, const SeriesSteps& steps) {
  if (steps.series.kind() == v1::Series::KIND_WINDOW || steps.tally.count == 0) return "";
  std::vector<v1::Step> shown = steps.tally.slowest_whole;
  // A step that never ended is shown if it is already slower than the usual one.
  for (const v1::Step& step : steps.tally.slowest_others) {
    if (!steps.has_whole_steps() || step.wall_ns() > steps.lengths.QuantileNs(1))
      shown.push_back(step);
  }
  std::ranges::stable_sort(shown, std::greater(), &v1::Step::wall_ns);
  shown.resize(std::min(shown.size(), kSlowestKept));
  const bool are_processes = steps.series.kind() == v1::Series::KIND_PROCESS;
  const bool has_job_numbers = std::ranges::any_of(shown, &v1::Step::has_job_index);
  std::map<uint64_t, v1::StepExplanation> explanations = run.ExplanationsOf(steps.series.name());
  const auto row = [&](std::vector<std::string> cells, const std::string& job_number) {
    if (has_job_numbers) cells.insert(cells.begin() + 1, job_number);
    return cells;
  };
  const v1::Run& about = run.outline().run();
  Table table(
      row({">INDEX", absl::StrCat(">BEGAN, ", TimeZoneOf(about)), ">WALL", ">CPU", ">RUN QUEUE",
           ">BLOCKED", "STATUS", are_processes ? "COMMAND" : "AGAINST THE USUAL STEP"},
          ">JOB'S STEP"));
  for (const v1::Step& step : shown) {
    table.Add(row(
        {absl::StrCat(step.index()), ClockTime(step.start_unix_ns(), about),
         FormatDuration(step.wall_ns()), FormatDuration(step.cpu_ns()),
         FormatDuration(step.run_queue_ns()), FormatDuration(step.blocked_ns()), StatusText(step),
         are_processes ? ValidUtf8(step.command(), 50)
                       : Shorten(InBrief(explanations[step.index()]), 60)},
        step.has_job_index() ? steps.tally.names.Of(NumberOf(step)) : "-"));
  }
  return absl::StrCat("\nSlowest steps of ", Shorten(steps.series.name(), 40), "\n",
                      table.Render());
}

// The main one first, and without the windows that discovery has replaced.
std::vector<SeriesSteps> ShownSeries(const RunData& run) {
  const std::vector<SeriesSteps> all = SplitBySeries(run);
  std::vector<SeriesSteps> shown;
  for (const bool main : {true, false}) {
    for (const SeriesSteps& steps : all) {
      const bool is_spare = steps.tally.count == 0 ? steps.series.discovered() && all.size() > 1
                                                   : run.HasStartUpWindows(steps.series.name());
      if (!is_spare && main == (steps.series.name() == run.outline().summary().main_series()))
        shown.push_back(steps);
    }
  }
  return shown;
}

}  // namespace

std::string TextReport(const RunData& run) {
  const std::vector<SeriesSteps> all = ShownSeries(run);
  const std::string counters = CounterTable(run.outline().summary());
  if (run.outline().run().diagnostic()) {
    return absl::StrCat(Heading(run.outline()), Findings(run, all), StageTable(run), counters,
                        Threads(run), Notes(run, {}));
  }
  std::string text =
      absl::StrCat(Heading(run.outline()), DiscoveredSteps(run, all), Findings(run, all),
                   StandingTasks(run.outline()), StepTable(all), counters);
  for (const SeriesSteps& steps : all) {
    absl::StrAppend(&text, StepTimes(run, steps), WhereTimeWent(run, steps),
                    PythonLines(run, steps), GilAndGarbage(run, steps), SlowestSteps(run, steps));
  }
  const bool only_windows = all.size() == 1 && all[0].series.kind() == v1::Series::KIND_WINDOW;
  absl::StrAppend(&text, CpuOutsideSteps(run, only_windows), Threads(run), Notes(run, all));
  return text;
}

}  // namespace stepscope
