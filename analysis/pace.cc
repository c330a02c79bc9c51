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

}  // namespace

std::string FunctionsKey(PathId path, const CodePaths& paths) {
  std::string key;
  for (const CodeSite& site : paths.InnermostOwn(path, 2))
    absl::StrAppend(&key, key.empty() ? "" : " > ", paths.function(site.function).place.function());
  return key;
}

v1::Pace PaceOf(const StepTotals& totals, std::span<const ExplainedFinding> slow,
                const CodePaths& paths) {
  v1::Pace pace;
  pace.set_step_count(totals.step_count);
  pace.set_wall_ns(std::llround(totals.all.mean_ns()));
  std::map<std::string, TimeBreakdown> by_key;
  for (const auto& [use, entry] : totals.all.entries())
    by_key.try_emplace(KeyOf(use, paths), totals.all.step_count()).first->second.Add(use, entry);
  std::vector<std::pair<double, std::string>> order;
  order.reserve(by_key.size());
  for (const auto& [key, time] : by_key) order.emplace_back(time.mean_ns(), key);
  std::ranges::sort(order, std::greater());
  order.resize(std::min(order.size(), kMaxParts));
  for (const auto& [ns, key] : order)
    *pace.add_parts() = PartOf(key, Explain(by_key[key], TimeBreakdown(), paths), paths);

  int64_t largest_ns = 0;
  for (const auto& [finding, explanation] : slow) {
    if (explanation.for_peer) {
      pace.set_held_up_count(pace.held_up_count() + finding.step_count());
      continue;
    }
    pace.set_late_count(pace.late_count() + finding.step_count());
    pace.set_late_ns(pace.late_ns() + finding.total_ns());
    if (finding.total_ns() <= largest_ns) continue;
    largest_ns = finding.total_ns();
    *pace.mutable_late_part() = PartOf(SignatureOf(explanation, paths), explanation, paths);
  }
  return pace;
}

}  // namespace stepscope
