#include "analysis/stragglers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "analysis/stuck.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/quantiles.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr uint64_t kFewestStepsOfRank = 3;
// Shares of a step.
constexpr double kWaitShare = 0.12;
constexpr double kLongerShare = 0.25;
constexpr double kSmallestNs = kMillisecond;
constexpr size_t kMaxRankGroups = 12;

using Paces = std::vector<const v1::Pace*>;

// Of an even number it is the upper one, so that of two ranks it is the one that waits.
constexpr double kUpperMedian = 0.5001;

double TimeIn(const v1::Pace& pace, const std::string& key) {
  const auto part = std::ranges::find(pace.parts(), key, &v1::Pace::Part::key);
  return part == pace.parts().end() ? 0 : static_cast<double>(part->activity().wall_ns());
}

template <typename Value>
double MedianOf(const Paces& paces, const v1::Pace* without, const Value& value) {
  std::vector<double> values;
  for (const v1::Pace* pace : paces) {
    if (pace != without) values.push_back(static_cast<double>(std::invoke(value, *pace)));
  }
  return Quantile(std::move(values), kUpperMedian);
}

double TimeOfParts(const v1::Pace& pace, bool (*has_reason)(v1::Reason)) {
  double ns = 0;
  for (const v1::Pace::Part& part : pace.parts())
    ns += has_reason(part.activity().reason()) ? static_cast<double>(part.activity().wall_ns()) : 0;
  return ns;
}

// The part in which a rank spends most time beyond what the others do. On a busy host, more work
// brings more waiting for a CPU with it. So that share of the waiting is counted with the work.
std::pair<const v1::Pace::Part*, double> LargestExcess(const v1::Pace& pace, const Paces& paces) {
  const auto work_of = [](const v1::Pace& one) { return TimeOfParts(one, IsWork); };
  const double queue_for_work = TimeOfParts(pace, IsQueueing) / std::max(work_of(pace), 1.0);
  const double brought_ns =
      queue_for_work * std::max(work_of(pace) - MedianOf(paces, &pace, work_of), 0.0);
  std::pair<const v1::Pace::Part*, double> largest{nullptr, 0};
  for (const v1::Pace::Part& part : pace.parts()) {
    double excess = TimeIn(pace, part.key()) - MedianOf(paces, &pace, [&](const v1::Pace& other) {
                      return TimeIn(other, part.key());
                    });
    if (IsWork(part.activity().reason())) excess *= 1 + queue_for_work;
    if (IsQueueing(part.activity().reason())) excess -= brought_ns;
    if (excess > largest.second) largest = {&part, excess};
  }
  return largest;
}

v1::Finding Straggler(const v1::Pace& pace, const std::string& id, const v1::Pace::Part* part) {
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_STRAGGLER);
  finding.set_id(absl::StrCat("straggler/", id));
  finding.set_series(pace.series());
  finding.set_rank(pace.rank());
  finding.set_step_count(pace.step_count());
  finding.set_typical_ns(pace.wall_ns());
  if (part == nullptr) return finding;
  finding.set_reason(part->activity().reason());
  *finding.add_chain() = part->activity();
  finding.set_advice(IsQueueing(finding.reason())
                         ? "Give that rank as much CPU as the others have."
                         : "Share that work evenly among the ranks, or make it quicker.");
  return finding;
}

v1::Finding Steady(const v1::Pace& pace, const Paces& paces, double ns, std::string text) {
  const auto [part, excess] = LargestExcess(pace, paces);
  v1::Finding finding = Straggler(pace, absl::StrCat(pace.rank()), part);
  finding.set_extra_ns(std::llround(ns));
  finding.set_total_ns(std::llround(std::min(ns * static_cast<double>(pace.step_count()), 9e18)));
  if (part != nullptr) {
    absl::StrAppend(&text, " It ", part->text(), ". That takes it ", Time(excess),
                    " longer in each step than the others.");
    finding.mutable_chain(0)->set_wall_ns(std::llround(excess));
  }
  finding.set_text(text);
  return finding;
}

// The last to arrive is the one that does not wait where the others do.
std::optional<v1::Finding> FindAwaited(const Paces& paces) {
  std::map<std::string, double> usual_waits;
  for (const v1::Pace* pace : paces) {
    for (const v1::Pace::Part& part : pace->parts()) {
      if (!part.for_peer() || usual_waits.contains(part.key())) continue;
      usual_waits[part.key()] = MedianOf(
          paces, nullptr, [&](const v1::Pace& other) { return TimeIn(other, part.key()); });
    }
  }
  const auto saved = [&](const v1::Pace* pace) {
    double sum = 0;
    for (const auto& [key, ns] : usual_waits) sum += ns - std::min(TimeIn(*pace, key), ns);
    return sum;
  };
  const v1::Pace* last = *std::ranges::max_element(paces, {}, saved);
  const double ns = saved(last);
  const double step_ns = MedianOf(paces, last, &v1::Pace::wall_ns);
  if (ns < std::max(kSmallestNs, kWaitShare * step_ns)) return std::nullopt;
  std::vector<int64_t> also;
  for (const v1::Pace* pace : paces) {
    if (pace != last && saved(pace) >= 0.7 * ns) also.push_back(pace->rank());
  }
  v1::Finding finding = Steady(*last, paces, ns,
                               absl::StrCat("The other ranks wait for rank ", last->rank(), ", ",
                                            Time(ns), " of a mean step of ", Time(step_ns), "."));
  if (!also.empty())
    absl::StrAppend(finding.mutable_text(), " Nearly as late: ", Numbered("rank", "ranks", also),
                    ".");
  return finding;
}

// For steps that leave out the wait.
std::optional<v1::Finding> FindLongest(const Paces& paces) {
  const v1::Pace* longest = *std::ranges::max_element(paces, {}, &v1::Pace::wall_ns);
  const double step_ns = MedianOf(paces, longest, &v1::Pace::wall_ns);
  const double ns = static_cast<double>(longest->wall_ns()) - step_ns;
  const v1::Pace::Part* part = LargestExcess(*longest, paces).first;
  if (ns < std::max(kSmallestNs, kLongerShare * step_ns) || part == nullptr || part->for_peer())
    return std::nullopt;
  return Steady(*longest, paces, ns,
                absl::StrCat("Rank ", longest->rank(), "'s mean step is ", Time(ns),
                             " longer than the other ranks' ", Time(step_ns), "."));
}

std::optional<v1::Finding> FindLateAtTimes(const Paces& paces) {
  std::vector<int64_t> ranks;
  uint64_t late = 0;
  double late_ns = 0;
  for (const v1::Pace* pace : paces) {
    if (pace->late_count() == 0) continue;
    ranks.push_back(pace->rank());
    late += pace->late_count();
    late_ns += static_cast<double>(pace->late_ns());
  }
  // If all are late at once, as for a checkpoint, none is held up.
  if (late == 0 || std::ranges::max(paces, {}, &v1::Pace::held_up_count)->held_up_count() == 0)
    return std::nullopt;
  const v1::Pace& worst = *std::ranges::max(paces, {}, &v1::Pace::late_ns);
  v1::Finding finding = Straggler(worst, "at times", &worst.late_part());
  finding.set_step_count(late);
  finding.set_total_ns(std::llround(std::clamp(late_ns, 0.0, 9e18)));
  finding.set_extra_ns(
      std::llround(static_cast<double>(finding.total_ns()) / static_cast<double>(late)));
  finding.set_text(absl::StrCat(
      "In ", Plural(late, "step"), " the other ranks wait ", FormatDuration(finding.extra_ns()),
      " for ", ranks.size() == 1 ? "" : "one of ", Numbered("rank", "ranks", ranks), ". ",
      ranks.size() == 1 ? "It " : absl::StrCat("Most of all for rank ", worst.rank(), ", which "),
      worst.late_part().text(), "."));
  return finding;
}

std::optional<v1::Finding> FindStuckRanks(const Paces& paces) {
  std::map<std::string, v1::ThreadGroup> alike;
  size_t stuck = 0;
  for (const v1::Pace* pace : paces) {
    v1::ThreadGroup own = pace->stuck();
    stuck += pace->has_stuck() ? 1 : 0;
    if (own.threads().empty()) {
      own.set_text("not standing still");
      own.add_threads()->set_step_count(pace->step_count());
    }
    own.set_thread_count(1);
    own.mutable_threads(0)->set_rank(pace->rank());
    const auto [entry, added] = alike.try_emplace(own.text(), own);
    if (!added) AddMembers(own, &entry->second);
  }
  if (2 * stuck < paces.size()) return std::nullopt;
  std::vector<v1::ThreadGroup> groups;
  groups.reserve(alike.size());
  for (v1::ThreadGroup& group : alike | std::views::values) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, {}, [](const v1::ThreadGroup& group) {
    return std::tuple(group.thread_count(),
                      group.reason() != v1::REASON_UNSPECIFIED && IsWaitForOthers(group.reason()),
                      group.threads(0).step_count());
  });
  groups.resize(std::min(groups.size(), kMaxRankGroups));
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_STUCK);
  finding.set_id("stuck");
  finding.set_reason(groups[0].reason());
  if (groups.size() > 1 && groups[0].thread_count() == 1)
    finding.set_rank(groups[0].threads(0).rank());
  finding.set_text(absl::StrCat(stuck, " of ", paces.size(), " ranks make no progress. ",
                                DescribeGroups(groups)));
  finding.mutable_groups()->Add(groups.begin(), groups.end());
  return finding;
}

// Those with enough steps of the name that most have.
Paces Comparable(Paces paces) {
  std::erase_if(paces,
                [](const v1::Pace* pace) { return pace->step_count() < kFewestStepsOfRank; });
  std::map<std::string, size_t> counts;
  for (const v1::Pace* pace : paces) ++counts[pace->series()];
  const auto most =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  std::erase_if(paces, [&](const v1::Pace* pace) { return pace->series() != most->first; });
  return paces;
}

}  // namespace

std::vector<v1::Finding> CompareRanks(std::span<const v1::Pace> all) {
  std::map<int32_t, const v1::Pace*> by_rank;
  for (const v1::Pace& pace : all) {
    if (pace.has_rank()) by_rank[pace.rank()] = &pace;
  }
  std::vector<v1::Finding> found;
  if (by_rank.size() < 2) return found;
  Paces paces;
  for (const v1::Pace* pace : by_rank | std::views::values) paces.push_back(pace);
  if (std::optional<v1::Finding> stuck = FindStuckRanks(paces)) found.push_back(*std::move(stuck));
  paces = Comparable(std::move(paces));
  if (paces.size() < 2) return found;
  std::optional<v1::Finding> steady = FindAwaited(paces);
  if (!steady) steady = FindLongest(paces);
  std::optional<v1::Finding> at_times = FindLateAtTimes(paces);
  // Rare long delays raise a mean too.
  const bool is_only_at_times =
      at_times && (!steady || 3 * at_times->total_ns() / 2 >= steady->total_ns());
  if (steady && !is_only_at_times) found.push_back(*std::move(steady));
  if (at_times) found.push_back(*std::move(at_times));
  return found;
}

}  // namespace stepscope
