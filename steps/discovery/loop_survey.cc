#include "steps/discovery/loop_survey.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/recent_lookups.h"

namespace stepscope {
namespace {

constexpr size_t kStudiedSights = 64;
constexpr int64_t kStudiedShare = 12;  // One part in this many.

// The time that a sight stands for.
TimeSplit SpanOf(const Trail& trail, size_t index) {
  const Sight& sight = trail.sights()[index];
  return Between(index == 0 ? sight.from : trail.sights()[index - 1].to, sight.to);
}

// Finds the place that has most of a site's waits for time, by Boyer and Moore's vote.
struct NapVote {
  void Add(const Path& place, int64_t ns) {
    if (lead_ns <= 0 || (lead_ns < ns && place != *path)) *this = {&place};
    const bool agrees = place == *path;
    lead_ns += agrees ? ns : -ns;
    if (agrees) time_ns += ns;
  }

  const Path* path = nullptr;
  int64_t lead_ns = 0;
  int64_t time_ns = 0;
};

// Of the last site, given those around it.
bool IsTask(std::span<const Site> sites) {
  const Site& site = sites.back();
  if (site.is_call() || !site.routine->is_resumable || site.routine->is_library) return false;
  for (const Site& outer : sites | std::views::reverse) {
    if (!outer.is_call() && !outer.routine->is_resumable) return outer.routine->is_library;
  }
  return false;
}

}  // namespace

bool SiteStats::LiesIn(const SiteStats& other) const {
  return std::ranges::count(outer, other.site.id()) > 0;
}

std::vector<SiteStats> SurveySites(const Trail& trail) {
  struct Tally {
    size_t counted_sight = SIZE_MAX;
    NapVote naps;
  };
  std::vector<SiteStats> all;
  std::vector<Tally> tallies;
  absl::flat_hash_map<Site::Id, size_t> places;  // In both lists.
  RecentLookups<size_t> recent_places;
  std::vector<Site> sites;
  for (size_t i = 0; i < trail.sights().size(); ++i) {
    const Sight& sight = trail.sights()[i];
    const TimeSplit span = SpanOf(trail, i);
    const Turn turn = i == 0 ? Turn() : TurnBetween(trail.sights()[i - 1], sight);
    SitesIn(*sight.path, &sites);
    bool importing = false;
    for (size_t depth = 0; depth < sites.size(); ++depth) {
      const Site::Id id = sites[depth].id();
      importing |= sites[depth].routine->is_importer;
      const size_t place = recent_places.Get(
          id.first, id.second, [&] { return places.try_emplace(id, all.size()).first->second; });
      if (place == all.size()) {
        tallies.emplace_back();
        all.push_back({.importing = importing, .first_ns = sight.from.time_ns});
        for (size_t outer = 0; outer < depth; ++outer)
          all.back().outer.push_back(sites[outer].id());
        all.back().is_task = IsTask(std::span(sites).first(depth + 1));
      }
      Tally& tally = tallies[place];
      SiteStats& stats = all[place];
      if (std::exchange(tally.counted_sight, i) == i) {
        stats.recursive = true;
        continue;
      }
      stats.site = sites[depth];
      stats.last_ns = sight.to.time_ns;
      if (!sight.ongoing) stats.moved_ns = stats.last_ns;
      stats.time_ns += stats.sights++ == 0 ? stats.last_ns - stats.first_ns : span.wall_ns();
      stats.cpu_ns += span.cpu_ns;
      if (sight.kind == Sight::Kind::kWaitForTime) tally.naps.Add(*sight.path, span.wall_ns());
      stats.nap_ns = tally.naps.time_ns;
      if (turn.Has(id)) stats.turns.push_back(sight.from.time_ns);
    }
  }
  for (SiteStats& stats : all) {
    if (!stats.is_task) continue;
    stats.time_ns = stats.last_ns - stats.first_ns;
    std::erase_if(stats.outer,
                  [&](const Site::Id& id) { return all[places.at(id)].site.routine->is_library; });
  }
  std::ranges::stable_sort(all, {}, [](const SiteStats& stats) { return stats.outer.size(); });
  return all;
}

std::vector<const Routine*> WorthStudying(const Trail& trail) {
  struct Share {
    const Routine* routine;
    size_t depth;
    int64_t time_ns = 0;
    size_t sights = 0;
    size_t counted_sight = SIZE_MAX;
  };
  absl::flat_hash_map<uint64_t, Share> shares;
  int64_t total_ns = 0;
  const size_t count = trail.sights().size();
  for (size_t i = count - std::min(count, kStudiedSights); i < count; ++i) {
    const Path& path = *trail.sights()[i].path;
    const int64_t ns = SpanOf(trail, i).wall_ns();
    total_ns += ns;
    for (size_t depth = 0; depth < path.size(); ++depth) {
      const Routine* routine = path[depth].routine;
      if (routine == nullptr || routine->study->done) continue;
      Share& share = shares.try_emplace(routine->key, Share{routine, depth}).first->second;
      if (std::exchange(share.counted_sight, i) == i) continue;
      share.time_ns += ns;
      ++share.sights;
    }
  }
  std::vector<Share> large;
  for (const auto& [key, share] : shares) {
    if (share.sights >= 2 && (share.time_ns * kStudiedShare >= total_ns ||
                              share.sights * kStudiedShare >= kStudiedSights)) {
      large.push_back(share);
    }
  }
  std::ranges::sort(large, {}, &Share::depth);
  std::vector<const Routine*> routines(large.size());
  std::ranges::transform(large, routines.begin(), &Share::routine);
  return routines;
}

}  // namespace stepscope
