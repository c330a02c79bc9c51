#include "analysis/slow_steps.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "analysis/phrases.h"
#include "analysis/reasons.h"
#include "base/clock.h"
#include "base/text.h"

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
constexpr double kBottleneckShare = 0.2;
// A longer list would bury the rest of the sentence.
constexpr uint64_t kMostListedSteps = 6;

bool StandsOut(const SlowGroup& group, const Blame& blame, uint64_t period, double all_ns) {
  const double count = group.slow.step_count();
  const double usual_ns = group.usual.mean_ns();
  const double share = count * blame.extra_ns / all_ns;
  if (blame.reasons.empty()) return false;
  if (blame.extra_ns >= std::max(kStallNs, kStallSteps * usual_ns)) return true;
  // A host's noise keeps no period.
  if (period != 0 && (blame.is_distinct || count >= 5)) return true;
  if (!blame.is_distinct) return share >= kIndistinctShare && blame.extra_ns >= usual_ns;
  return share >= kDistinctShare && blame.extra_ns >= usual_ns / 2 &&
         (!IsWork(blame.own.reason) || group.sample_count >= kFewestCpuSamples);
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

std::string Headline(const SlowGroup& group, const v1::Finding& finding, uint64_t all_steps,
                     const StepReferences& steps) {
  const std::string slower =
      absl::StrCat(FormatDuration(finding.extra_ns()), " slower than the usual ",
                   FormatDuration(finding.typical_ns()), ".");
  const std::string first = steps.Of(finding.step_numbers(0));
  if (finding.step_count() == 1) return absl::StrCat("Step ", first, " is ", slower);
  if (finding.period() != 0) {
    const bool begins_late =
        group.first_position > std::max<uint64_t>(3 * uint64_t{finding.period()}, all_steps / 5);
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

std::vector<SlowSteps> FindSlowSteps(const StepTotals& totals, const StepReferences& steps,
                                     const CodePaths& paths) {
  std::vector<SlowSteps> found;
  if (totals.step_count < kFewestSteps) return found;
  const double all_ns = totals.all.mean_ns() * totals.all.step_count();
  for (const auto& [signature, group] : totals.groups) {
    const Blame blame = Compare(group.slow, group.usual, paths);
    const uint64_t period = PeriodOf(group.gaps);
    if (!StandsOut(group, blame, period, all_ns)) continue;
    const double count = group.slow.step_count();
    v1::Finding finding;
    finding.set_kind(v1::Finding::KIND_SLOW_STEPS);
    finding.set_id(absl::StrCat("slow/", signature));
    ListSteps(group.steps, &finding);
    finding.set_step_count(std::llround(count));
    finding.set_period(period);
    finding.set_typical_ns(std::llround(group.usual.mean_ns()));
    finding.set_extra_ns(std::llround(blame.extra_ns));
    finding.set_total_ns(std::llround(count * blame.extra_ns));
    finding.set_text(Headline(group, finding, totals.step_count, steps));
    Explain(blame, paths, &finding);
    if (const uint64_t started =
            std::llround(static_cast<double>(group.started_processes) / count)) {
      absl::StrAppend(finding.mutable_text(), " ", started,
                      started == 1 ? " process is" : " processes are", " started meanwhile.");
    }
    *finding.mutable_text() += steps.Began(finding.step_numbers(0));
    found.push_back({std::move(finding), blame});
  }
  return found;
}

std::vector<SlowSteps> FindBottlenecks(const StepTotals& totals, const CodePaths& paths,
                                       bool are_windows) {
  std::vector<SlowSteps> found;
  const Mix usual = totals.usual.WithoutQueueing();
  const double usual_ns = totals.usual.mean_ns();
  for (const auto& [reason, ns] : Compare(usual, Mix(), paths).reasons) {
    // A job's own sleeps and work are what it was written to do.
    if (ns < kBottleneckShare * usual_ns || reason == v1::REASON_CPU ||
        (reason == v1::REASON_SLEEP && !are_windows))
      continue;
    const Blame blame = Compare(
        usual.Only([only = reason](const Slice& slice) { return slice.own.reason == only; }), Mix(),
        paths);
    if (blame.own.sites.empty() && reason == v1::REASON_OTHER_WAIT) continue;
    v1::Finding finding;
    finding.set_kind(v1::Finding::KIND_BOTTLENECK);
    finding.set_id(absl::StrCat("bottleneck/", NameOf(reason)));
    finding.set_step_count(std::llround(usual.step_count()));
    finding.set_typical_ns(std::llround(usual_ns));
    finding.set_extra_ns(std::llround(ns));
    finding.set_total_ns(std::llround(ns * usual.step_count()));
    finding.set_text(absl::StrCat("A usual ", are_windows ? "window" : "step", " of ",
                                  Time(usual_ns), " loses ", Time(ns), " (", Share(ns, usual_ns),
                                  ")."));
    Explain(blame, paths, &finding);
    if (reason == v1::REASON_DEVICE) {
      const uint64_t waits =
          std::llround(totals.all.PerStep(static_cast<double>(totals.device_waits)));
      absl::StrAppend(finding.mutable_text(), " Samples show ",
                      Plural(std::max<uint64_t>(waits, 1), "such wait"), " in each step.");
    }
    found.push_back({std::move(finding), blame});
  }
  return found;
}

}  // namespace stepscope
