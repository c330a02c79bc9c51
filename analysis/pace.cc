#include "analysis/pace.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "render/explanations.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kMaxParts = 24;
constexpr int kFunctionsOfAPart = 4;
constexpr int kMaxLateSteps = 6;

using TimeByKey = std::map<std::string, TimeBreakdown>;

std::string KeyOf(const TimeUse& use, const CodePaths& paths) {
  if (use.for_peer) return absl::StrCat("peer ", FunctionsKey(use.own.path, paths));
  const ThreadActivity& root = use.has_cause() ? use.cause : use.own;
  const bool is_anywhere = root.reason == v1::REASON_GARBAGE_COLLECTION;
  return absl::StrCat(NameOf(WithFaultsAsCpu(root.reason)), " ",
                      is_anywhere ? "" : FunctionsKey(root.path, paths));
}

v1::Pace::Part PartOf(const std::string& key, const Explanation& explanation,
                      const CodePaths& paths) {
  v1::Pace::Part part;
  part.set_key(key);
  part.set_text(Predicate(explanation, paths));
  part.set_for_peer(explanation.for_peer);
  v1::Activity& activity = *part.mutable_activity() = ActivityOf(
      explanation.cause && !explanation.for_peer ? *explanation.cause : explanation.own, paths);
  activity.set_wall_ns(std::llround(explanation.extra_ns));
  // The evidence ends a few frames past the job's own, so these are kept.
  const int extra = activity.functions_size() - 2 * kFunctionsOfAPart;
  if (extra > 0) activity.mutable_functions()->DeleteSubrange(0, extra);
  return part;
}

TimeByKey SplitByKey(const TimeBreakdown& time, const CodePaths& paths) {
  TimeByKey by_key;
  for (const auto& [use, entry] : time.entries())
    by_key.try_emplace(KeyOf(use, paths), time.step_count()).first->second.Add(use, entry);
  return by_key;
}

const TimeBreakdown& TimeOfKey(const TimeByKey& by_key, const std::string& key) {
  static const auto& none = *new TimeBreakdown();
  const auto found = by_key.find(key);
  return found == by_key.end() ? none : found->second;
}

bool IsLongStretch(const StepStretch& stretch) {
  return stretch.step_count >= PaceHistory::kShortestStretch;
}

// What is large only in the latest stretch of a long run must be among them too.
std::vector<std::string> LargestKeys(const TimeByKey& whole, std::span<const StepStretch> stretches,
                                     std::span<const TimeByKey> of_stretches) {
  std::vector<std::pair<double, std::string>> order;
  order.reserve(whole.size());
  for (const auto& [key, time] : whole) {
    double ns = time.mean_ns();
    for (size_t i = 0; i < stretches.size(); ++i) {
      if (IsLongStretch(stretches[i])) ns = std::max(ns, TimeOfKey(of_stretches[i], key).mean_ns());
    }
    order.emplace_back(ns, key);
  }
  std::ranges::sort(order, std::greater());
  std::vector<std::string> keys;
  for (size_t i = 0; i < std::min(order.size(), kMaxParts); ++i) keys.push_back(order[i].second);
  return keys;
}

void AddStretches(std::span<const StepStretch> stretches, std::span<const TimeByKey> of_stretches,
                  const CodePaths& paths, v1::Pace* pace) {
  const auto quickest = std::ranges::min_element(stretches, {}, [](const StepStretch& stretch) {
    return std::pair(!IsLongStretch(stretch), stretch.time.mean_ns());
  });
  for (size_t i = 0; i < stretches.size(); ++i) {
    const StepStretch& stretch = stretches[i];
    const TimeByKey& usual = of_stretches[quickest - stretches.begin()];
    v1::Pace::Stretch& out = *pace->add_stretches();
    *out.mutable_first() = stretch.first;
    *out.mutable_last() = stretch.last;
    out.set_end_unix_ns(stretch.end_ns);
    out.set_step_count(stretch.step_count);
    out.set_wall_ns(std::llround(stretch.time.mean_ns()));
    std::pair<double, std::string> grown;
    for (const v1::Pace::Part& part : pace->parts()) {
      const double ns = TimeOfKey(of_stretches[i], part.key()).mean_ns();
      out.add_part_ns(std::llround(ns));
      // More work brings more waiting for a CPU, which has no function to name.
      if (!IsQueueing(part.activity().reason()))
        grown = std::max(grown, {ns - TimeOfKey(usual, part.key()).mean_ns(), part.key()});
    }
    const auto& [grown_ns, key] = grown;
    // Less than a doubling may be the host's doing, and then says nothing about the code.
    if (!IsLongStretch(stretch) || grown_ns <= TimeOfKey(usual, key).mean_ns()) continue;
    *out.mutable_grown() =
        PartOf(key, Explain(TimeOfKey(of_stretches[i], key), TimeOfKey(usual, key), paths), paths);
  }
}

void AddSlowSteps(std::span<const ExplainedFinding> slow, int64_t from_ns, const CodePaths& paths,
                  v1::Pace* pace) {
  int64_t largest_ns = 0;
  for (const auto& [finding, explanation] : slow) {
    std::vector<v1::StepNumber> steps;
    std::ranges::copy_if(
        finding.step_numbers(), std::back_inserter(steps),
        [=](const v1::StepNumber& step) { return step.start_unix_ns() >= from_ns; });
    if (steps.empty() && !finding.step_numbers().empty()) continue;  // An earlier process's.
    if (explanation.for_peer) {
      pace->set_held_up_count(pace->held_up_count() + finding.step_count());
      continue;
    }
    pace->set_late_count(pace->late_count() + finding.step_count());
    pace->set_late_ns(pace->late_ns() + finding.total_ns());
    if (finding.total_ns() <= largest_ns) continue;
    largest_ns = finding.total_ns();
    *pace->mutable_late_part() = PartOf(SignatureOf(explanation, paths), explanation, paths);
    steps.resize(std::min<size_t>(steps.size(), kMaxLateSteps));
    pace->mutable_late_steps()->Assign(steps.begin(), steps.end());
  }
}

}  // namespace

std::string FunctionsKey(PathId path, const CodePaths& paths) {
  std::string key;
  for (const CodeSite& site : paths.InnermostOwn(path, 2))
    absl::StrAppend(&key, key.empty() ? "" : " > ", paths.function(site.function).place.function());
  return key;
}

v1::Pace PaceOf(const PaceHistory& history, std::span<const ExplainedFinding> slow,
                const CodePaths& paths) {
  std::vector<StepStretch> stretches = history.Stretches();
  TimeBreakdown all;
  for (const StepStretch& stretch : stretches) all.Add(stretch.time);
  all.FillUnsampled(all);
  std::vector<TimeByKey> of_stretches;
  for (StepStretch& stretch : stretches) {
    stretch.time.FillUnsampled(stretch.time);
    stretch.time.FillUnsampled(all);
    of_stretches.push_back(SplitByKey(stretch.time, paths));
  }
  v1::Pace pace;
  pace.set_pid(history.pid());
  pace.set_step_count(history.whole_count());
  pace.set_wall_ns(std::llround(all.mean_ns()));
  pace.set_scatter_ns(std::llround(history.scatter_ns()));
  pace.set_is_numbered(history.is_numbered());
  pace.set_outer_pass_length(history.outer_pass_length());
  const TimeByKey whole = SplitByKey(all, paths);
  for (const std::string& key : LargestKeys(whole, stretches, of_stretches))
    *pace.add_parts() = PartOf(key, Explain(whole.at(key), TimeBreakdown(), paths), paths);
  AddStretches(stretches, of_stretches, paths, &pace);
  AddSlowSteps(slow, history.start_ns(), paths, &pace);
  return pace;
}

}  // namespace stepscope
