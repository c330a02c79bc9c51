#include "analysis/rank_comparison.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/aligned_paces.h"
#include "analysis/stragglers.h"
#include "analysis/stuck.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/reasons.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kMaxRankGroups = 12;
constexpr size_t kSeriesInText = 4;
constexpr size_t kSeriesNameBytes = 100;
// Two live runs of one rank tell of it at different moments, but both every 10 s.
constexpr int64_t kSameNewsNs = 30 * kSecond;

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
  if (groups.size() > 1 && groups[0].thread_count() == 1) {
    finding.set_rank(groups[0].threads(0).rank());
    finding.set_run_id((*std::ranges::find(paces, finding.rank(), &v1::Pace::rank))->run_id());
  }
  finding.set_text(absl::StrCat(stuck, " of ", paces.size(), " ranks make no progress. ",
                                DescribeGroups(groups)));
  finding.mutable_groups()->Add(groups.begin(), groups.end());
  return finding;
}

std::string RanksOf(const Paces& paces) {
  std::vector<int64_t> ranks;
  ranks.reserve(paces.size());
  for (const v1::Pace* pace : paces) ranks.push_back(pace->rank());
  return Numbered("rank", "ranks", ranks);
}

std::string SeriesOf(const Paces& paces) {
  const std::string& name = paces[0]->series();
  return name == "window" ? "windows of time" : "steps of " + ValidUtf8(name, kSeriesNameBytes);
}

// "rank 3 has steps of eval.py:7".
std::string WhatEachHas(std::span<const Paces> groups) {
  std::vector<std::string> parts;
  for (const Paces& group : groups.first(std::min(groups.size(), kSeriesInText)))
    parts.push_back(
        absl::StrCat(RanksOf(group), group.size() == 1 ? " has " : " have ", SeriesOf(group)));
  return Listed(parts);
}

int64_t EndOf(const v1::Pace& pace) {
  return pace.stretches().empty() ? 0 : pace.stretches().rbegin()->end_unix_ns();
}

// One for each rank. A second look at a rank, for a minute or with another step, must not displace
// the run that has all of its steps.
Paces BestToCompare(const std::map<int32_t, Paces>& by_rank) {
  const auto has_steps = [](const v1::Pace* pace) {
    return pace->step_count() >= kFewestStepsOfRank;
  };
  std::set<const v1::Pace*> current;
  std::map<std::string, std::pair<std::set<int32_t>, uint64_t>> ranks_and_steps;
  for (const auto& [rank, own] : by_rank) {
    int64_t end_ns = 0;
    for (const v1::Pace* pace : own) end_ns = std::max(end_ns, EndOf(*pace));
    for (const v1::Pace* pace : own) {
      if (!has_steps(pace) || EndOf(*pace) < end_ns - kSameNewsNs) continue;
      current.insert(pace);
      auto& [ranks, step_count] = ranks_and_steps[pace->series()];
      ranks.insert(rank);
      step_count += pace->step_count();
    }
  }
  const auto commonest = std::ranges::max_element(ranks_and_steps, {}, [](const auto& entry) {
    return std::tuple(entry.second.first.size(), entry.first != "window", entry.second.second);
  });
  Paces best;
  for (const Paces& own : by_rank | std::views::values) {
    best.push_back(std::ranges::max(own, {}, [&](const v1::Pace* pace) {
      return std::tuple(has_steps(pace) && commonest != ranks_and_steps.end() &&
                            pace->series() == commonest->first,
                        current.contains(pace), pace->step_count());
    }));
  }
  return best;
}

// The ranks by the name of their steps, the largest group first.
std::vector<Paces> GroupBySeries(const Paces& paces) {
  std::map<std::string, Paces> by_series;
  for (const v1::Pace* pace : paces) {
    if (pace->step_count() >= kFewestStepsOfRank) by_series[pace->series()].push_back(pace);
  }
  std::vector<Paces> groups;
  groups.reserve(by_series.size());
  for (Paces& group : by_series | std::views::values) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), &Paces::size);
  return groups;
}

std::string WhyNoneCompare(const Paces& paces, std::span<const Paces> groups, bool is_stuck) {
  if (paces.empty()) {
    return "no process of the job has a rank. It comes from --rank, or from a variable such as "
           "RANK.";
  }
  if (paces.size() == 1)
    return absl::StrCat("only ", RanksOf(paces), " is recorded. Attach to the other ranks too.");
  if (is_stuck) return "the ranks make no progress.";
  if (groups.size() > 1) {
    return absl::StrCat("the ranks' steps are not alike: ", WhatEachHas(groups),
                        ". Give all ranks the same --step or --loop.");
  }
  return absl::StrCat("fewer than two ranks have made ", kFewestStepsOfRank, " steps.");
}

std::string WhatWasCompared(const Paces& paces, std::span<const Paces> groups,
                            const AlignedPaces& aligned) {
  constexpr const char* kByAxis[] = {"lined up by the job's step numbers",
                                     "lined up by the hosts' clocks",
                                     "each as a whole, since they cannot be lined up"};
  const size_t total = std::max<size_t>(
      paces.size(), std::ranges::max(paces, {}, &v1::Pace::world_size)->world_size());
  const std::set<const v1::Pace*> compared = aligned.ComparedPaces();
  std::string text =
      absl::StrCat("Compared ", FormatCount(compared.size()),
                   compared.size() < total ? " of " + FormatCount(total) : "", " ranks over ",
                   FormatCount(std::llround(std::min(aligned.step_count(), 1e18))), " ",
                   SeriesOf(groups[0]), ", ", kByAxis[static_cast<size_t>(aligned.axis())], ".");
  if (groups.size() > 1)
    absl::StrAppend(&text, " Left out, as their steps differ: ", WhatEachHas(groups.subspan(1)),
                    ".");
  Paces few;
  std::ranges::copy_if(paces, std::back_inserter(few), [&](const v1::Pace* pace) {
    return pace->step_count() < kFewestStepsOfRank ||
           (pace->series() == groups[0][0]->series() && !compared.contains(pace));
  });
  if (!few.empty()) absl::StrAppend(&text, " Left out for too few steps: ", RanksOf(few), ".");
  if (paces.size() < total)
    absl::StrAppend(&text, " A rank that is not recorded could still hold these up.");
  return text;
}

}  // namespace

bool IsTooSmallForAnEvent(const v1::Finding& finding) {
  return finding.kind() == v1::Finding::KIND_STRAGGLER && finding.total_ns() < kSecond;
}

ComparedRanks CompareRanks(std::span<const v1::Pace> all) {
  std::map<int32_t, Paces> by_rank;
  for (const v1::Pace& pace : all) {
    if (pace.has_rank()) by_rank[pace.rank()].push_back(&pace);
  }
  Paces latest;
  for (const Paces& own : by_rank | std::views::values) latest.push_back(own.back());
  const Paces paces = BestToCompare(by_rank);
  ComparedRanks result;
  if (std::optional<v1::Finding> stuck = latest.size() < 2 ? std::nullopt : FindStuckRanks(latest))
    result.findings.push_back(*std::move(stuck));
  const bool is_stuck = !result.findings.empty();
  const std::vector<Paces> groups = GroupBySeries(paces);
  // The windows of a job that stands still all show the same wait.
  if (groups.empty() || groups[0].size() < 2 || (is_stuck && groups[0][0]->series() == "window")) {
    result.comparison.set_text("No steps were compared, since " +
                               WhyNoneCompare(paces, groups, is_stuck));
    return result;
  }
  const AlignedPaces aligned(groups[0]);
  if (aligned.step_count() == 0) {
    result.comparison.set_text(
        "No steps were compared, since the ranks were recorded during different ones. Attach to "
        "all ranks at the same time.");
    return result;
  }
  result.comparison.set_rank_count(aligned.ComparedPaces().size());
  result.comparison.set_text(WhatWasCompared(paces, groups, aligned));
  std::ranges::move(FindStragglers(groups[0], aligned), std::back_inserter(result.findings));
  return result;
}

}  // namespace stepscope
