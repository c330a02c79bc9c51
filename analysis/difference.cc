#include "analysis/difference.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/slow_steps.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "profile/time_tables.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

// Of a normal distribution, for 95%.
constexpr double kDeviations = 1.96;

// A change of this share is not called "within the noise", however noisy the runs are.
constexpr double kLargestUnnoticedChange = 0.2;
// Failed steps do other work. A job that always fails a few is comparable up to this ratio.
constexpr double kMostFailuresRatio = 2;

// Slow steps after the warm-up that have one cause.
struct Stalls {
  double count = 0;
  double sum_ns = 0;
  double squares = 0;
  double unperiodic_count = 0;

  double mean_ns() const { return count > 0 ? sum_ns / count : 0; }
};

// One run's steps after its warm-up.
struct RunSteps {
  v1::Difference::Side side;
  TimeBreakdown time;
  std::map<std::string, Stalls> stalls;  // By signature.
  double usual_squared_margin = 0;       // Of the sum of the usual steps' times.
  // What the mean gains because the run does not hold a whole number of periods.
  double partial_period_ns = 0;
  double error_ns = 0;    // Of the mean, by sampled boundaries.
  double job_cpu_ns = 0;  // During a mean step.

  double queued_ns() const {
    return time
        .Only([](const TimeUse& use) {
          return use.own.reason == v1::REASON_RUN_QUEUE || use.cause.reason == v1::REASON_RUN_QUEUE;
        })
        .mean_ns();
  }
};

void AddNoise(const StepTotals& totals, RunSteps* steps) {
  const double count = std::max(totals.steady.time.step_count(), 1.0);
  steps->usual_squared_margin += std::pow(totals.steady.usual_noise.MarginNs() * count, 2);
  for (const SlowGroup& group : totals.groups | std::views::values) {
    if (group.steady_count == 0) continue;
    Stalls& stalls = steps->stalls[group.signature];
    stalls.count += group.steady_count;
    stalls.sum_ns += group.steady_sum;
    stalls.squares += group.steady_squares;
    if (const auto period = static_cast<double>(PeriodOf(group.gaps)); period == 0) {
      stalls.unperiodic_count += group.steady_count;
    } else {
      steps->partial_period_ns += std::clamp(group.steady_count - count / period, -1.0, 1.0) *
                                  group.steady_sum / group.steady_count;
    }
  }
}

// Of the mean step, by chance. The lengths of stalls vary. Those without a period could also have
// come more or less often, which does not explain that they are longer than in the other run.
double MarginOf(const RunSteps& steps, const RunSteps& other) {
  double variance = 0;
  for (const auto& [signature, stalls] : steps.stalls) {
    const auto like = other.stalls.find(signature);
    const double size_ns = like == other.stalls.end()
                               ? stalls.mean_ns()
                               : std::min(stalls.mean_ns(), like->second.mean_ns());
    variance += std::max(stalls.squares - stalls.sum_ns * stalls.mean_ns(), 0.0) +
                stalls.unperiodic_count * size_ns * size_ns;
  }
  return std::sqrt(kDeviations * kDeviations * variance + steps.usual_squared_margin) /
         steps.time.step_count();
}

RunSteps StepsOf(const RunState& state, const RunState::Series& series) {
  RunSteps steps;
  SumError error;
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = 0;
  for (const StepStream& stream : series.streams | std::views::values) {
    const StepTotals totals = stream.Totals();
    steps.time.Add(totals.steady.time);
    steps.job_cpu_ns += totals.steady.job_cpu_ns;
    steps.side.set_warm_up_count(steps.side.warm_up_count() + totals.warm_up_count);
    error.Add(totals.steady.error);
    AddNoise(totals, &steps);
    start_ns = std::min(start_ns, totals.steady.start_ns);
    end_ns = std::max(end_ns, totals.steady.end_ns);
  }
  const double count = steps.time.step_count();
  steps.partial_period_ns /= count;
  steps.error_ns = error.OfMean(count);
  steps.job_cpu_ns /= count;
  steps.side.set_run_id(state.run().id());
  steps.side.set_series(series.about.name());
  steps.side.set_step_count(std::llround(count));
  steps.side.set_mean_ns(std::llround(steps.time.mean_ns()));
  steps.side.set_median_ns(series.lengths.QuantileNs(0.5));
  steps.side.set_steps_per_second(count * kSecond /
                                  static_cast<double>(std::max<int64_t>(end_ns - start_ns, 1)));
  steps.side.set_total_cpu_ns(state.summary().cost().target_cpu_ns());
  const auto& entries = steps.time.entries();
  const auto largest =
      std::ranges::max_element(entries, {}, [](const auto& entry) { return entry.second.ns; });
  if (largest != entries.end() && largest->second.own.thread != nullptr)
    steps.side.set_limits(LimitsOf(*largest->second.own.thread));
  return steps;
}

// An edit moves a loop to another line, but not to another function. Any program has a `main`.
bool IsSameLoop(const v1::Series& one, const v1::Series& other) {
  const auto file_of = [](const std::string& name) {
    return std::string(BaseName(name.substr(0, name.find_last_of(":+"))));
  };
  return one.kind() == v1::Series::KIND_LOOP && other.kind() == v1::Series::KIND_LOOP &&
         (one.function() == other.function() || one.function().empty() ||
          other.function().empty()) &&
         (file_of(one.name()) == file_of(other.name()) ||
          (!one.function().empty() && one.function() == other.function() &&
           one.function() != "main" && one.function() != "<module>"));
}

absl::StatusOr<const RunState::Series*> FindSeries(const NamedRun& run, const std::string& name,
                                                   const v1::Series* like) {
  std::vector<std::string> names;
  for (const RunState::Series& series : run.state.series()) {
    if (series.streams.empty()) continue;
    if (series.about.name() == name && (like == nullptr || like->kind() == series.about.kind()))
      return &series;
    names.push_back(series.about.name());
  }
  if (names.empty())
    return absl::NotFoundError(
        absl::StrCat(run.name, " has no whole step to compare; record for longer"));
  const RunState::Series* main = run.state.main_series();
  if (like != nullptr && main != nullptr && !main->streams.empty() &&
      IsSameLoop(*like, main->about))
    return main;
  if (like == nullptr) {
    return absl::NotFoundError(absl::StrCat(run.name, " has no steps named '", name,
                                            "'; give --name one of ", absl::StrJoin(names, ", ")));
  }
  return absl::FailedPreconditionError(
      absl::StrCat(run.name, " has no steps like '", name, "', only ", absl::StrJoin(names, ", "),
                   "; record both runs with the same --step or --loop"));
}

void Judge(const RunSteps& first, const RunSteps& second, bool are_windows, v1::Difference* out) {
  const double before_ns = std::max(first.time.mean_ns(), 1.0);
  // More waiting for a CPU is the host's doing, unless the job itself has come to use more.
  const double queue_change_ns = second.queued_ns() - first.queued_ns();
  const double cpu_change_ns =
      (second.job_cpu_ns - first.job_cpu_ns) * (queue_change_ns > 0 ? 1 : -1);
  const double hosts_ns =
      first.side.limits() != second.side.limits()
          ? 0
          : std::max(std::abs(queue_change_ns) - std::max(cpu_change_ns, 0.0), 0.0);
  const double margin =
      (std::hypot(MarginOf(first, second), MarginOf(second, first)) + first.error_ns +
       second.error_ns + std::abs(second.partial_period_ns - first.partial_period_ns)) /
      before_ns;
  const double change = second.time.mean_ns() / before_ns - 1;
  out->set_change(change);
  if (are_windows || !std::isfinite(margin)) {
    out->set_verdict(v1::Difference::VERDICT_UNKNOWN);
    out->set_text(
        are_windows ? "No verdict: the steps are windows of time, which are all as long. Name real "
                      "steps with --step or --loop."
                    : "No verdict: a run has too few steps to tell its noise. Record for longer.");
    return;
  }
  if (std::abs(change) > kLargestUnnoticedChange && std::abs(change) <= margin) {
    out->set_verdict(v1::Difference::VERDICT_UNKNOWN);
    out->set_text(
        absl::StrFormat("No verdict: the mean step changes by %+.1f%%, but the steps vary too much "
                        "to tell whether by chance. Record for longer.",
                        100 * change));
    return;
  }
  out->set_change_low(
      std::max(change - margin - (queue_change_ns > 0 ? hosts_ns / before_ns : 0), -1.0));
  out->set_change_high(change + margin + (queue_change_ns < 0 ? hosts_ns / before_ns : 0));
  out->set_verdict(out->change_low() > 0    ? v1::Difference::VERDICT_SLOWER
                   : out->change_high() < 0 ? v1::Difference::VERDICT_FASTER
                                            : v1::Difference::VERDICT_SAME);
  out->set_text(
      absl::StrFormat("%s: its mean step changes by %+.1f%% (95%% interval: %+.1f%% to %+.1f%%).",
                      out->change_low() > 0    ? "The second run is slower"
                      : out->change_high() < 0 ? "The second run is faster"
                                               : "The second run is within the noise of the first",
                      100 * change, 100 * out->change_low(), 100 * out->change_high()));
}

v1::Finding DescribeDifference(const RunSteps& before, const RunSteps& after,
                               const CodePaths& paths) {
  const int64_t change_ns = after.side.mean_ns() - before.side.mean_ns();
  const RunSteps& slow = change_ns > 0 ? after : before;
  const RunSteps& fast = change_ns > 0 ? before : after;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_DIFFERENCE);
  finding.set_id("difference");
  finding.set_series(after.side.series());
  finding.set_step_count(slow.side.step_count());
  finding.set_typical_ns(before.side.mean_ns());
  finding.set_extra_ns(change_ns);
  finding.set_total_ns(std::llround(static_cast<double>(change_ns) * slow.time.step_count()));
  finding.set_text(absl::StrCat("The mean step of the ", change_ns > 0 ? "second" : "first",
                                " run is ", Time(std::abs(static_cast<double>(change_ns))),
                                " slower: ", Time(slow.time.mean_ns()), " against ",
                                Time(fast.time.mean_ns()), "."));
  // A step that computes more also queues more, and then the computing is the cause.
  const TimeBreakdown slow_own = slow.time.WithoutQueueing();
  const TimeBreakdown fast_own = fast.time.WithoutQueueing();
  const double grown_ns = (slow_own.mean_ns() - fast_own.mean_ns()) * slow.time.mean_ns() /
                          std::max(slow_own.mean_ns(), 1.0);
  const bool does_more = 2 * grown_ns > std::abs(static_cast<double>(change_ns));
  AddExplanation(
      does_more ? Explain(slow_own, fast_own, paths) : Explain(slow.time, fast.time, paths), paths,
      &finding);
  const std::string& limits = slow.side.limits();
  if (limits != fast.side.limits() && !limits.empty() && !fast.side.limits().empty())
    absl::StrAppend(finding.mutable_text(), " It has ", limits, ", against ", fast.side.limits(),
                    ".");
  return finding;
}

}  // namespace

absl::StatusOr<v1::Difference> CompareRuns(const NamedRun& before, const NamedRun& after,
                                           const std::string& series, double explained_change) {
  const RunState::Series* main = before.state.main_series();
  const std::string name = series.empty() && main != nullptr ? main->about.name() : series;
  ASSIGN_OR_RETURN(const RunState::Series* first_series, FindSeries(before, name, nullptr));
  ASSIGN_OR_RETURN(const RunState::Series* second_series,
                   FindSeries(after, name, &first_series->about));
  const RunSteps first = StepsOf(before.state, *first_series);
  const RunSteps second = StepsOf(after.state, *second_series);
  const CodePaths& paths = before.state.paths();
  v1::Difference difference;
  *difference.mutable_before() = first.side;
  *difference.mutable_after() = second.side;
  *difference.mutable_reasons() = TimesByReason(first.time, second.time);
  *difference.mutable_functions() = TimesByFunction(first.time, second.time, paths);
  Judge(first, second, first_series->about.kind() == v1::Series::KIND_WINDOW, &difference);
  if (second_series->outcomes.failed_share() >
      kMostFailuresRatio * first_series->outcomes.failed_share()) {
    difference.set_verdict(v1::Difference::VERDICT_UNKNOWN);
    difference.set_text(
        absl::StrCat("No verdict: ", Plural(second_series->outcomes.failed_count(), "step"),
                     " failed in the second run, against ", first_series->outcomes.failed_count(),
                     " in the first. See its report."));
  }
  if (difference.verdict() != v1::Difference::VERDICT_SAME &&
      std::abs(difference.change()) > explained_change)
    *difference.add_findings() = DescribeDifference(first, second, paths);
  return difference;
}

}  // namespace stepscope
