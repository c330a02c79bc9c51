#include "analysis/slow_steps.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/quantiles.h"
#include "render/explanations.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr uint64_t kFewestSteps = 4;
// Shares of all the steps' time.
constexpr double kDistinctShare = 0.02;
constexpr double kIndistinctShare = 0.05;
// One step like this is worth a word, however long the run.
constexpr double kStallNs = 250 * kMillisecond;
constexpr double kStallSteps = 4;
// Fewer samples can land in a rare function by chance.
constexpr uint64_t kFewestCpuSamples = 8;
// The headline gives a range if the slow steps differ by this ratio.
constexpr double kVariedRatio = 2.5;
// A middle figure would then be untrue of many. This quantile is one that nearly all reach.
constexpr double kNearlyAll = 0.1;
// Spikes grow if the last third has this ratio to the first, and most follow a smaller one.
constexpr double kGrowthRatio = 1.5;
constexpr double kRisingShare = 0.7;
// A longer list would bury the rest of the sentence.
constexpr uint64_t kMostListedSteps = 6;

bool StandsOut(const SlowGroup& group, const Explanation& explanation, uint64_t period,
               double all_ns) {
  const double count = group.slow.step_count();
  const double usual_ns = group.usual.mean_ns();
  const double share = count * explanation.extra_ns / all_ns;
  if (explanation.reasons.empty()) return false;
  if (explanation.extra_ns >= std::max(kStallNs, kStallSteps * usual_ns)) return true;
  // A host's noise keeps no period.
  if (period != 0 && (explanation.is_distinct || count >= 5)) return true;
  if (!explanation.is_distinct)
    return share >= kIndistinctShare && explanation.extra_ns >= usual_ns;
  return share >= kDistinctShare && explanation.extra_ns >= usual_ns / 2 &&
         (!IsWork(explanation.own.reason) || group.sample_count >= kFewestCpuSamples);
}

// For steps that keep no period in number: " They come about every 1.5 s."
std::string Rhythm(const SlowGroup& group) {
  const double intervals = group.interval_count;
  if (intervals < 4) return "";
  const double mean = group.interval_sum / intervals;
  const double deviation =
      std::sqrt(std::max(group.interval_squares / intervals - mean * mean, 0.0));
  return deviation < 0.15 * mean ? absl::StrCat(" They come about every ", Time(mean), ".") : "";
}

bool AreVaried(const std::vector<double>& extras) {
  return std::ranges::max(extras) >= kVariedRatio * std::ranges::min(extras);
}

std::string Headline(const SlowGroup& group, const std::vector<double>& extras,
                     const v1::Finding& finding, uint64_t all_steps, const StepReferences& steps) {
  const std::string slower = absl::StrCat(
      AreVaried(extras)
          ? absl::StrCat(Time(std::ranges::min(extras)), " to ", Time(std::ranges::max(extras)))
          : FormatDuration(finding.extra_ns()),
      " slower than the usual ", FormatDuration(finding.typical_ns()), ".");
  const std::string first = steps.Of(finding.step_numbers(0));
  if (finding.step_count() == 1) return absl::StrCat("Step ", first, " is ", slower);
  if (finding.period() != 0) {
    const bool begins_late =
        group.steps[0].position > std::max<uint64_t>(3 * uint64_t{finding.period()}, all_steps / 5);
    return absl::StrCat(begins_late ? absl::StrCat("From step ", first, " on, every ") : "Every ",
                        Ordinal(finding.period()), " step is ", slower);
  }
  if (finding.step_count() > kMostListedSteps) {
    return absl::StrCat(FormatCount(finding.step_count()), " of ", Plural(all_steps, "step"),
                        ", from step ", first, " on, are each ", slower, Rhythm(group));
  }
  std::vector<std::string> names;
  for (const v1::StepNumber& step : finding.step_numbers()) names.push_back(steps.Of(step));
  return absl::StrCat("Steps ", Listed(names), " are each ", slower, Rhythm(group));
}

bool HasAllSteps(const SlowGroup& group) {
  return std::cmp_equal(group.steps.size(), std::llround(group.slow.step_count()));
}

// A checkpoint can take ten times as long once as the next time. Steps that differ so much belong
// together if they fill the holes in each other's period.
std::optional<SlowGroup> MergedByPeriod(SlowGroup merged, const SlowGroup& other) {
  if (!HasAllSteps(merged) || !HasAllSteps(other) ||
      merged.steps.size() + other.steps.size() > StepTotals::kMaxIndexes)
    return std::nullopt;
  merged.steps.insert(merged.steps.end(), other.steps.begin(), other.steps.end());
  std::ranges::sort(merged.steps, {}, &SlowStep::position);
  merged.gaps.clear();
  for (size_t i = 1; i < merged.steps.size(); ++i)
    ++merged.gaps[merged.steps[i].position - merged.steps[i - 1].position];
  const uint64_t period = PeriodOf(merged.gaps);
  if (period == 0 || std::ranges::any_of(merged.gaps | std::views::keys,
                                         [=](uint64_t gap) { return gap % period != 0; }))
    return std::nullopt;
  merged.slow.Add(other.slow);
  merged.usual.Add(other.usual);
  merged.sample_count += other.sample_count;
  merged.started_processes += other.started_processes;
  return merged;
}

// The costliest first.
std::vector<SlowGroup> MergeGroups(const StepTotals& totals) {
  std::vector<SlowGroup> groups;
  std::ranges::copy(totals.groups | std::views::values, std::back_inserter(groups));
  std::ranges::stable_sort(groups, std::greater(), &SlowGroup::total_ns);
  for (size_t kept = 0; kept < groups.size(); ++kept) {
    for (size_t other = kept + 1; other < groups.size(); ++other) {
      if (groups[other].signature != groups[kept].signature) continue;
      if (std::optional<SlowGroup> merged = MergedByPeriod(groups[kept], groups[other])) {
        groups[kept] = *std::move(merged);
        groups.erase(groups.begin() + static_cast<ptrdiff_t>(other--));
      }
    }
  }
  return groups;
}

// Those of the first steps, and of the last.
std::vector<double> ExtrasOf(const SlowGroup& group) {
  std::vector<double> extras;
  std::ranges::transform(group.steps, std::back_inserter(extras), &SlowStep::extra_ns);
  if (HasAllSteps(group)) return extras;
  extras.resize(group.latest_extras_ns.size());
  extras.insert(extras.end(), group.latest_extras_ns.begin(), group.latest_extras_ns.end());
  return extras;
}

// " The delay grows, from 40.0 ms to 210 ms." Empty if it does not.
std::string Growth(const std::vector<double>& extras) {
  double rising = 0;
  const size_t half = extras.size() / 2;
  for (size_t i = 0; i + half < extras.size(); ++i) rising += extras[i + half] > extras[i] ? 1 : 0;
  const auto third = static_cast<ptrdiff_t>(std::max<size_t>(extras.size() / 3, 1));
  if (extras.size() >= kFewestSteps && extras.back() > extras.front() &&
      rising > kRisingShare * static_cast<double>(extras.size() - half) &&
      Median({extras.end() - third, extras.end()}) >=
          kGrowthRatio * Median({extras.begin(), extras.begin() + third})) {
    return absl::StrCat(" The delay grows, from ", Time(extras.front()), " to ",
                        Time(extras.back()), ".");
  }
  return "";
}

v1::Finding DescribeGroup(const SlowGroup& group, const Explanation& explanation,
                          uint64_t all_steps, const StepReferences& steps, const CodePaths& paths) {
  const double count = group.slow.step_count();
  const std::vector<double> extras = ExtrasOf(group);
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_SLOW_STEPS);
  finding.set_id(absl::StrCat("slow/", group.signature));
  std::vector<v1::StepNumber> numbers;
  std::ranges::transform(group.steps, std::back_inserter(numbers), &SlowStep::number);
  ListSteps(numbers, &finding);
  finding.set_step_count(std::llround(count));
  finding.set_period(PeriodOf(group.gaps));
  finding.set_typical_ns(std::llround(group.usual.mean_ns()));
  finding.set_extra_ns(
      std::llround(AreVaried(extras) ? Quantile(extras, kNearlyAll) : Median(extras)));
  finding.set_total_ns(std::llround(group.total_ns()));
  finding.set_text(Headline(group, extras, finding, all_steps, steps) + Growth(extras));
  AddExplanation(explanation, paths, &finding);
  finding.set_advice(AdviceFor(explanation, paths));
  if (const uint64_t started = std::llround(static_cast<double>(group.started_processes) / count)) {
    absl::StrAppend(finding.mutable_text(), " ", started,
                    started == 1 ? " process is" : " processes are", " started meanwhile.");
    if (explanation.cause && explanation.own.reason != v1::REASON_CHILD)
      finding.set_advice("Keep those processes alive for longer, or make their start quicker.");
  }
  *finding.mutable_text() += steps.Began(finding.step_numbers(0));
  return finding;
}

}  // namespace

uint64_t PeriodOf(const std::map<uint64_t, uint64_t>& gaps) {
  const auto commonest =
      std::ranges::max_element(gaps, {}, [](const auto& gap) { return gap.second; });
  if (commonest == gaps.end() || commonest->first < 2 || commonest->second < 2) return 0;
  const auto [period, exact] = *commonest;
  uint64_t all = 0;
  uint64_t multiples = 0;
  for (const auto& [gap, count] : gaps) {
    all += count;
    // A slow step that was missed, or put down to something else, leaves a double gap.
    if (gap != 0 && gap % period == 0) multiples += count;
  }
  return 2 * exact >= all && 10 * multiples >= 7 * all ? period : 0;
}

std::vector<ExplainedFinding> FindSlowSteps(const StepTotals& totals, const StepReferences& steps,
                                            const CodePaths& paths) {
  std::vector<ExplainedFinding> found;
  if (totals.step_count < kFewestSteps) return found;
  const double all_ns = totals.all.mean_ns() * totals.all.step_count();
  std::map<std::string, size_t> told;  // By signature.
  for (const SlowGroup& group : MergeGroups(totals)) {
    const Explanation explanation = Explain(group.slow, group.usual, paths);
    if (!StandsOut(group, explanation, PeriodOf(group.gaps), all_ns)) continue;
    v1::Finding finding = DescribeGroup(group, explanation, totals.step_count, steps, paths);
    const auto [first, is_new] = told.try_emplace(group.signature, found.size());
    if (!is_new &&
        found[first->second].finding.culprit().function() == finding.culprit().function()) {
      absl::StrAppend(found[first->second].finding.mutable_text(), " It also delays ",
                      Plural(finding.step_count(), "other step"), " by about ",
                      FormatDuration(finding.extra_ns()), ".");
      continue;
    }
    if (!is_new) finding.set_id(absl::StrCat(finding.id(), "/", finding.culprit().function()));
    found.push_back({std::move(finding), explanation});
  }
  return found;
}

}  // namespace stepscope
