#include "tools/report/notes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "render/notices.h"
#include "tools/report/table.h"

namespace stepscope {
namespace {

// A step's two probe hits are several percent of one that is shorter than this.
constexpr int64_t kShortStepNs = 200 * kMicrosecond;
constexpr int64_t kLeastNotedNs = 30 * kMillisecond;

uint64_t SumOf(const RunData& run, uint64_t StepTally::* count) {
  uint64_t sum = 0;
  for (const auto& [name, tally] : run.tallies()) sum += tally.*count;
  return sum;
}

bool IsNamed(const v1::Function& function, const std::string& name) {
  if (function.kind() != v1::FUNCTION_KIND_NATIVE) return false;
  const std::string whole = function.name().substr(0, function.name().find('('));
  return whole == name || whole.ends_with("::" + name);
}

// Calls that the compiler has inlined pass no probe, but samples still show them.
std::optional<std::string> MissedCalls(const RunData& run, const SeriesSteps& steps) {
  const auto is_step = [&](const v1::Function* function) {
    return IsNamed(*function, steps.series.name());
  };
  int64_t all_ns = 0;
  int64_t outside_ns = 0;
  for (const auto& [key, cost] : run.profile().costs()) {
    if (std::ranges::none_of(run.profile().Functions(key.path), is_step)) continue;
    all_ns += cost.cpu_ns;
    if ((key.series_mask & steps.bit) == 0) outside_ns += cost.cpu_ns;
  }
  if (outside_ns < std::max(kLeastNotedNs, all_ns / 10)) return std::nullopt;
  return absl::StrCat(Percent(outside_ns, all_ns), " of the CPU time in ",
                      Shorten(steps.series.name(), 40),
                      " lies outside its steps, probably in calls that the compiler has inlined. "
                      "Name a caller to see them all.");
}

}  // namespace

std::string Notes(const RunData& run, const std::vector<SeriesSteps>& all) {
  const v1::Report& report = run.outline();
  const v1::Summary& summary = report.summary();
  std::vector<std::string> notes;
  for (const v1::Notice& notice : report.typed_notices()) {
    // The reason for windows stands at the report's top.
    if (!WhyWindows(notice)) notes.push_back(notice.text());
  }
  const bool are_timed_in_turns =
      std::ranges::count(report.typed_notices(), v1::Notice::CODE_STEPS_TIMED_IN_TURNS,
                         &v1::Notice::code) > 0;
  for (const v1::SeriesSummary& series : summary.series()) {
    if (series.uncounted_ns() == 0 || are_timed_in_turns) continue;
    notes.push_back(absl::StrCat(
        "For ", FormatDuration(series.uncounted_ns()), " the passes of ",
        Shorten(series.name(), 40),
        " could not be counted, so that time is in no step. Raise --hz or --max-overhead, or use "
        "named steps."));
  }
  for (const SeriesSteps& steps : all) {
    const std::string name = Shorten(steps.series.name(), 40);
    if (steps.series.kind() == v1::Series::KIND_WINDOW) continue;
    if (steps.tally.count == 0 && steps.totals.uncounted_ns() == 0 && report.has_end() &&
        report.end().error().empty()) {
      notes.push_back(
          name +
          " was found but never seen to run. Record for longer, or check that its callers "
          "have not inlined it.");
    } else if (steps.lengths.count() >= 1000 && steps.median_ns() < kShortStepNs) {
      notes.push_back(
          name +
          " is short enough for its probes to slow it. A function further out would cost less.");
    } else if (steps.series.kind() == v1::Series::KIND_CALL && summary.lost_event_count() == 0) {
      if (std::optional<std::string> missed = MissedCalls(run, steps)) notes.push_back(*missed);
    }
  }
  if (const uint64_t sampled = SumOf(run, &StepTally::sampled_count); sampled > 0) {
    notes.push_back(absl::StrCat("The start or end of ", Plural(sampled, "step"),
                                 " was inferred from samples."));
  }
  if (const uint64_t late = run.late_probe_gap_count(); late > 0) {
    notes.push_back(absl::StrCat("Probes had to catch up with a fork, exec or dlopen ",
                                 Plural(late, "time"),
                                 "; a call that began and ended before they did is missing."));
  }
  if (summary.dropped_batch_count() > 0) {
    notes.push_back(absl::StrCat("The daemon could not deliver about ",
                                 summary.dropped_batch_count(), " s of the run, with ",
                                 Plural(summary.lost_step_count(), "step"), "."));
  } else if (summary.lost_sample_count() + summary.lost_event_count() > 0) {
    notes.push_back(absl::StrCat(
        "The profiler lost ", Plural(summary.lost_sample_count(), "sample"), " and ",
        Plural(summary.lost_event_count(), "other event"), ", which touches ",
        Plural(SumOf(run, &StepTally::incomplete_count), "step"),
        summary.lost_event_count() > 0 ? ". Name a step that is called less often, or lower --hz."
                                       : ". Lower --hz."));
  }
  if (summary.daemon_down_ns() > 0) {
    notes.push_back(absl::StrCat("Nothing was recorded for ",
                                 FormatDuration(summary.daemon_down_ns()),
                                 ", while the daemon was down."));
  }
  if (summary.missing_batch_count() > 0) {
    notes.push_back(absl::StrCat(
        "This recording lacks about ", summary.missing_batch_count(),
        " s of the run, which a restart of the daemon or the orchestrator's retention has taken."));
  }
  const auto lives_on = [&](const v1::Thread& thread) {
    return thread.pid() != report.run().pid() && !thread.has_exit_status() &&
           !thread.has_exit_signal();
  };
  if (report.end().reason() == v1::RunEnd::REASON_TARGET_EXITED &&
      std::ranges::any_of(report.threads(), lives_on)) {
    notes.emplace_back(
        "The recording ended with the process, while children of it ran on. Attach to them to see "
        "more.");
  }
  const auto stacks = static_cast<int64_t>(summary.sample_count() + summary.wait_sample_count());
  if (summary.cut_stack_count() > 0) {
    notes.push_back(absl::StrCat(Plural(summary.cut_stack_count(), "stack"), " (",
                                 Percent(static_cast<int64_t>(summary.cut_stack_count()), stacks),
                                 ") stopped short of the root; a frame in brackets says why."));
  }
  // A few are usual: a module's code is freed as its import ends.
  if (const uint64_t count = summary.incomplete_python_stack_count();
      std::cmp_greater(count, 5 + stacks / 50)) {
    notes.push_back(absl::StrCat("Some Python frames of ", Plural(count, "stack"),
                                 " could not be read; a frame in brackets stands for them."));
  }
  std::string text;
  for (const std::string& note : notes) absl::StrAppend(&text, "  ", Printable(note), "\n");
  return text.empty() ? "" : "\nNotes\n" + text;
}

}  // namespace stepscope
