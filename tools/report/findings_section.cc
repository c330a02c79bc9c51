#include "tools/report/findings_section.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/code_origin.h"
#include "base/text.h"
#include "render/notices.h"
#include "render/phrases.h"
#include "render/reasons.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

constexpr int kShownFindings = 8;
constexpr int kShownGroups = 4;
constexpr size_t kShownFrames = 6;

std::string MedianClause(const SeriesSteps& steps) {
  return steps.has_whole_steps() ? ", median " + FormatDuration(steps.median_ns()) : "";
}

// Empty unless the job numbers the steps.
std::string JobNumbers(const SeriesSteps& steps, const std::string& lead) {
  const StepTally& tally = steps.tally;
  if (!tally.first_numbered || !tally.last_numbered) return "";
  const std::string& counter = steps.series.counter();
  return absl::StrCat(lead, "from ", tally.names.Of(tally.first_numbered->number), " to ",
                      tally.names.Of(tally.last_numbered->number),
                      counter.empty() ? "" : absl::StrCat(" (", Shorten(counter, 40), ")"), "\n");
}

std::string DiscoveredLoop(const SeriesSteps& steps) {
  const v1::Series& series = steps.series;
  const bool names_function =
      !series.function().empty() && !series.name().ends_with(series.function());
  const uint64_t partial = steps.tally.partial_count;
  std::string text = absl::StrCat(
      "Steps: the loop at ", Printable(series.name()),
      names_function ? " in " + Shorten(series.function(), 40) : "", ", ",
      Plural(steps.tally.count - partial, series.requests() ? "request" : "iteration"),
      MedianClause(steps), partial == 0 ? "" : absl::StrCat(", and ", partial, " seen in part"),
      "\n", JobNumbers(steps, "  The job numbers them "), "  Pin it with ",
      Printable(series.flag()), "\n");
  for (const std::string& other : series.runners_up()) text += Wrapped("  Runner-up: ", other);
  return text;
}

// Empty for the steps of a thread.
std::string TrackLine(const std::vector<SeriesSteps>& all) {
  constexpr const char* kNames[] = {"", "an asyncio task", "a greenlet", "a fiber"};
  const auto first = std::ranges::find_if(all, [](const SeriesSteps& steps) {
    return steps.tally.track_kind != v1::TRACK_KIND_THREAD;
  });
  if (first == all.end()) return "";
  return Wrapped("  ", absl::StrCat("A step of ", Shorten(first->series.name(), 40), " belongs to ",
                                    kNames[first->tally.track_kind],
                                    ". It counts as blocked while it is suspended."));
}

std::string DiscoveredCalls(const SeriesSteps& steps) {
  const v1::Series& series = steps.series;
  return absl::StrCat("Steps: ", Plural(steps.tally.count, series.requests() ? "request" : "call"),
                      series.requests() ? " handled by " : " of ", Shorten(series.name(), 40),
                      MedianClause(steps), "\n  Pin it with ", Printable(series.flag()), "\n");
}

std::string CoverageLine(const v1::Report& report) {
  const v1::Coverage& coverage = report.coverage();
  const int64_t run_ns = report.summary().duration_ns();
  if (coverage.steps_ns() == 0) return "";
  std::vector<std::string> parts;
  for (const auto& [ns, where] : {std::pair(coverage.before_ns(), " before the first"),
                                  {coverage.between_ns(), " between them"},
                                  {coverage.after_ns(), " after the last"}}) {
    if (ns > run_ns / 100) parts.push_back(FormatDuration(ns) + where);
  }
  return Wrapped(
      "  ", absl::StrCat("The steps cover ", Percent(std::min(coverage.steps_ns(), run_ns), run_ns),
                         " of the run", parts.empty() ? "" : ", with " + Listed(parts)));
}

std::string DiscoveredWindows(const RunData& run, const v1::Series& series) {
  std::string why = "no loop was found";
  for (const v1::Notice& notice : run.outline().typed_notices())
    why = WhyWindows(notice).value_or(why);
  return Wrapped("Steps: ", absl::StrCat("windows of ", FormatDuration(series.window_ns()),
                                         ", since ", why, ".")) +
         "  Name other steps with --step or --loop\n";
}

// Innermost first: where the kernel waits, the system library's function, and then the callers.
std::string Frames(const v1::ThreadGroup& group, const std::string& indent) {
  const v1::Place* kernel = nullptr;
  const v1::Place* system = nullptr;
  std::vector<const v1::Place*> shown;
  for (const v1::Place& place : group.stack() | std::views::reverse) {
    const bool is_python = place.module().empty() && !place.file().empty();
    if (place.module().starts_with('[')) {
      if (kernel == nullptr && !absl::StrContains(place.function(), "schedule")) kernel = &place;
    } else if (!is_python && (OriginOf(place.module()) == CodeOrigin::kSystem ||
                              OriginOf(place.file()) == CodeOrigin::kSystem)) {
      if (shown.empty() && !absl::StrContains(place.module(), "python")) system = &place;
    } else if (shown.size() < kShownFrames) {
      shown.push_back(&place);
    }
  }
  shown.insert(shown.begin(), {kernel, system});
  std::string text;
  for (const v1::Place* place : shown) {
    if (place == nullptr) continue;
    absl::StrAppend(&text, indent, Shorten(place->function(), 60), "  ",
                    Printable(Place(place->file(), place->line(), place->module())), "\n");
  }
  return text;
}

std::string Groups(const v1::Finding& finding, const std::string& indent) {
  std::string text;
  for (int i = 0; i < std::min(finding.groups_size(), kShownGroups); ++i) {
    const v1::ThreadGroup& group = finding.groups(i);
    std::vector<int64_t> tids;
    for (const auto& member : group.threads()) tids.push_back(member.tid());
    if (tids.empty()) continue;
    tids.resize(std::max<size_t>(tids.size(), std::min(group.thread_count(), 1U << 20)));
    const auto& first = group.threads(0);
    const std::string steps =
        first.has_last_step()
            ? absl::StrCat("; its last step, ", StepNames().Of(first.last_step()), ", ended ",
                           FormatDuration(first.open_step_ns()), " ago")
            : "";
    absl::StrAppend(&text, "\n",
                    Wrapped(indent, absl::StrCat(Numbered("Thread", "Threads", tids), " (",
                                                 first.name(), "): ", group.text(), steps)),
                    Frames(group, indent + "    "));
  }
  return text.empty() ? "" : text + "\n";
}

}  // namespace

std::string DiscoveredSteps(const RunData& run, const std::vector<SeriesSteps>& all) {
  std::string text;
  for (const SeriesSteps& steps : all) {
    if (!steps.series.discovered()) {
      text += JobNumbers(steps, absl::StrCat("Steps: the job numbers those of ",
                                             Shorten(steps.series.name(), 40), " "));
      continue;
    }
    if (steps.tally.count == 0) continue;
    if (steps.series.kind() == v1::Series::KIND_LOOP) text += DiscoveredLoop(steps);
    if (steps.series.kind() == v1::Series::KIND_CALL) text += DiscoveredCalls(steps);
    if (steps.series.kind() == v1::Series::KIND_PROCESS) {
      absl::StrAppend(&text, "Steps: each child process, ", FormatCount(steps.tally.count),
                      " in all", MedianClause(steps), "\n");
    }
    if (steps.series.kind() == v1::Series::KIND_WINDOW && all.size() == 1) {
      text += DiscoveredWindows(run, steps.series);
    }
  }
  text += TrackLine(all) + CoverageLine(run.outline());
  return text.empty() ? "" : "\n" + text;
}

std::string Findings(const RunData& run, const std::vector<SeriesSteps>& all) {
  const auto& findings = run.outline().findings();
  const auto has_steps = [](const SeriesSteps& steps) {
    return steps.series.kind() != v1::Series::KIND_WINDOW && steps.has_whole_steps();
  };
  const auto series_count = std::ranges::count_if(all, has_steps);
  if (findings.empty()) return series_count == 0 ? "" : "\nFindings\n  None: no step stands out.\n";
  std::string text = "\nFindings\n";
  for (int i = 0; i < std::min(findings.size(), kShownFindings); ++i) {
    const v1::Finding& finding = findings[i];
    const std::string lead = absl::StrCat("  ", i + 1, ". ");
    const bool names_series = series_count > 1 && !finding.series().empty();
    absl::StrAppend(
        &text, Wrapped(lead, (names_series ? "[" + finding.series() + "] " : "") + finding.text()),
        finding.advice().empty()
            ? ""
            : Wrapped(std::string(lead.size(), ' ') + "Try: ", finding.advice()),
        Groups(finding, std::string(lead.size(), ' ')));
  }
  if (findings.size() > kShownFindings)
    absl::StrAppend(&text, "  ", findings.size() - kShownFindings, " more are in report --json.\n");
  if (text.ends_with("\n\n")) text.pop_back();
  return text;
}

}  // namespace stepscope
