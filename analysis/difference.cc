#include "analysis/difference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/host_speed.h"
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

// A change of this share is not called "within the noise", however noisy the runs are.
constexpr double kLargestUnnoticedChange = 0.2;
// Failed steps do other work. A job that always fails a few is comparable up to this ratio.
constexpr double kMostFailuresRatio = 2;

// Two runs of the same code have been seen to differ by a quarter throughout, with the gauge level.
constexpr double kLargestUnseenHostRatio = 1.35;
// A smaller part of a change is not worth a sentence.
constexpr double kSmallestToldHostShare = 0.005;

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
  double failed_share = 0;
  uint64_t failed_count = 0;
  std::vector<StepBlock> blocks;  // Of its first rank.
  double cpu_sample_count = 0;

  SampledWork work() const { return {time.Only(&TimeUse::computes), cpu_sample_count}; }
  // The steps' time, had their computing not taken so many times as long.
  TimeBreakdown Without(double host_factor) const {
    TimeBreakdown rest = time.Only(std::not_fn(&TimeUse::computes));
    rest.Add(work().time.Over(0), 1, 1 / host_factor);
    return rest;
  }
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

// Of the mean step, by the chance in its stalls. Their lengths vary. Those without a period could
// also have come more or less often, which does not explain that they are longer than in the other
// run.
double StallMarginOf(const RunSteps& steps, const RunSteps& other) {
  double variance = 0;
  for (const auto& [signature, stalls] : steps.stalls) {
    const auto like = other.stalls.find(signature);
    const double size_ns = like == other.stalls.end()
                               ? stalls.mean_ns()
                               : std::min(stalls.mean_ns(), like->second.mean_ns());
    variance += std::max(stalls.squares - stalls.sum_ns * stalls.mean_ns(), 0.0) +
                stalls.unperiodic_count * size_ns * size_ns;
  }
  return kDeviations * std::sqrt(variance) / steps.time.step_count();
}

HostFactor HostFactorOf(const RunSteps& first, const RunSteps& second, const CodePaths& paths) {
  const auto usual_margin_of = [](const RunSteps& steps) {
    return std::sqrt(steps.usual_squared_margin) / steps.time.step_count();
  };
  HostFactor host = HostFactorByGauge(first.blocks, second.blocks)
                        .value_or(HostFactor{.margin_ns = std::hypot(usual_margin_of(first),
                                                                     usual_margin_of(second))});
  host.margin_ns = std::hypot(host.margin_ns, StallMarginOf(first, second),
                              StallMarginOf(second, first) / host.best);
  const SampledWork work = second.work();
  const std::optional<UnchangedWork> unchanged = FindUnchangedWork(first.work(), work, paths);
  if (!unchanged) return host;
  // Where the unchanged functions have moved further than the host can explain, they have changed
  // too.
  const double factor = unchanged->host_factor;
  const double slack = unchanged->is_varied ? kLargestUnseenHostRatio : 1;
  const double doubt_ns = host.margin_ns + unchanged->margin_ns;
  const double work_ns = work.time.mean_ns();
  const bool agrees = work_ns / factor >= work_ns / host.high / slack - doubt_ns &&
                      work_ns / factor <= work_ns / host.low * slack + doubt_ns;
  if (!agrees) return host;
  // Functions' shares say nothing of the chance in waits.
  return {factor, factor, factor,
          std::hypot(unchanged->margin_ns, host.margin_ns * (1 - work_ns / second.time.mean_ns()))};
}

// The one in which the warm-up ends counts in part.
std::vector<StepBlock> SteadyBlocksOf(const StepTotals& totals) {
  std::vector<StepBlock> blocks;
  std::ranges::copy(totals.blocks | std::views::drop(totals.warm_up_count / totals.block_steps),
                    std::back_inserter(blocks));
  if (blocks.empty()) return blocks;
  const auto warming = static_cast<double>(totals.warm_up_count % totals.block_steps);
  const TimeBreakdown whole = std::exchange(blocks[0].usual, {});
  blocks[0].usual.Add(whole, 1 - warming / static_cast<double>(totals.block_steps));
  return blocks;
}

RunSteps StepsOf(const RunState& state, const RunState::Series& series) {
  RunSteps steps;
  int64_t start_ns = INT64_MAX;
  int64_t end_ns = 0;
  for (const StepStream& stream : series.streams | std::views::values) {
    const StepTotals totals = stream.Totals();
    steps.time.Add(totals.steady.time);
    steps.job_cpu_ns += totals.steady.job_cpu_ns;
    steps.side.set_warm_up_count(steps.side.warm_up_count() + totals.warm_up_count);
    steps.error_ns += totals.steady.error.OfMean(1);
    AddNoise(totals, &steps);
    if (steps.blocks.empty()) steps.blocks = SteadyBlocksOf(totals);
    steps.cpu_sample_count += totals.steady.speed.count();
    start_ns = std::min(start_ns, totals.steady.start_ns);
    end_ns = std::max(end_ns, totals.steady.end_ns);
  }
  const double count = steps.time.step_count();
  steps.partial_period_ns /= count;
  steps.error_ns /= count;
  steps.job_cpu_ns /= count;
  steps.failed_share = series.outcomes.failed_share();
  steps.failed_count = series.outcomes.failed_count();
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

// Empty if the runs can be judged.
std::string WhyNoVerdict(const RunSteps& first, const RunSteps& second, bool are_windows,
                         double change, double margin) {
  if (second.failed_share > kMostFailuresRatio * first.failed_share) {
    return absl::StrCat(Plural(second.failed_count, "step"), " failed in the second run, against ",
                        first.failed_count, " in the first. See its report.");
  }
  if (are_windows) {
    return "the steps are windows of time, which are all as long. Name real steps with --step or "
           "--loop.";
  }
  if (!std::isfinite(margin))
    return "a run has too few steps to tell its noise. Record for longer.";
  if (std::abs(change) <= kLargestUnnoticedChange || std::abs(change) > margin) return "";
  return absl::StrFormat(
      "the mean step changes by %+.1f%%, but the steps vary too much to tell whether by chance. "
      "Record for longer.",
      100 * change);
}

void Judge(const RunSteps& first, const RunSteps& second, const HostFactor& host, bool are_windows,
           v1::Difference* out) {
  const double before_ns = std::max(first.time.mean_ns(), 1.0);
  const auto change_at = [&](double factor) {
    return second.Without(factor).mean_ns() / before_ns - 1;
  };
  // More waiting for a CPU is the host's doing, unless the job itself has come to use more.
  const double queue_change_ns = second.queued_ns() - first.queued_ns();
  const double cpu_change_ns =
      (second.job_cpu_ns / host.best - first.job_cpu_ns) * (queue_change_ns > 0 ? 1 : -1);
  const double hosts_queue =
      first.side.limits() != second.side.limits()
          ? 0
          : std::max(std::abs(queue_change_ns) - std::max(cpu_change_ns, 0.0), 0.0) / before_ns;
  const double margin = (host.margin_ns + first.error_ns + second.error_ns +
                         std::abs(second.partial_period_ns - first.partial_period_ns)) /
                        before_ns;
  out->set_change(change_at(host.best));
  out->set_host_factor(host.best);
  if (const std::string why = WhyNoVerdict(first, second, are_windows, out->change(), margin);
      !why.empty()) {
    out->set_verdict(v1::Difference::VERDICT_UNKNOWN);
    return out->set_text("No verdict: " + why);
  }
  out->set_change_low(
      std::max(change_at(host.high) - margin - (queue_change_ns > 0 ? hosts_queue : 0), -1.0));
  out->set_change_high(change_at(host.low) + margin + (queue_change_ns < 0 ? hosts_queue : 0));
  const auto [verdict, words] =
      out->change_low() > 0 ? std::pair(v1::Difference::VERDICT_SLOWER, "slower")
      : out->change_high() < 0
          ? std::pair(v1::Difference::VERDICT_FASTER, "faster")
          : std::pair(v1::Difference::VERDICT_SAME, "within the noise of the first");
  out->set_verdict(verdict);
  out->set_text(absl::StrFormat(
      "The second run is %s: its mean step changes by %+.1f%% (95%% interval: %+.1f%% to %+.1f%%).",
      words, 100 * out->change(), 100 * out->change_low(), 100 * out->change_high()));
  const double measured = change_at(1);
  if (std::abs(measured - out->change()) < kSmallestToldHostShare) return;
  absl::StrAppendFormat(out->mutable_text(),
                        " By the clock it changes by %+.1f%%, but the host's CPU was %s in the "
                        "second run, and the figures here leave that out.",
                        100 * measured, host.best > 1 ? "slower" : "faster");
}

v1::Finding DescribeDifference(const RunSteps& before, const RunSteps& after,
                               const CodePaths& paths) {
  const int64_t change_ns = std::llround(after.time.mean_ns() - before.time.mean_ns());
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
  RunSteps second = StepsOf(after.state, *second_series);
  const CodePaths& paths = before.state.paths();
  v1::Difference difference;
  *difference.mutable_before() = first.side;
  *difference.mutable_after() = second.side;
  const HostFactor host = HostFactorOf(first, second, paths);
  Judge(first, second, host, first_series->about.kind() == v1::Series::KIND_WINDOW, &difference);
  second.time = second.Without(host.best);
  *difference.mutable_reasons() = TimesByReason(first.time, second.time);
  *difference.mutable_functions() = TimesByFunction(first.time, second.time, paths);
  if (difference.verdict() != v1::Difference::VERDICT_SAME &&
      std::abs(difference.change()) > explained_change)
    *difference.add_findings() = DescribeDifference(first, second, paths);
  return difference;
}

}  // namespace stepscope
