#include "steps/discovery/history.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr size_t kEntryBytes = sizeof(HistoryEntry);
constexpr size_t kPlacesOfAnEntry = kEntryBytes / sizeof(Place);
// 20 s of samples at the default rate, and as many waits and hits.
constexpr size_t kMaxEntries = 4096;
constexpr size_t kFewestEntries = 2;
// Shorter sleeps come several in a row within one call, as a lock's do.
constexpr int64_t kShortestPassSleepNs = kMillisecond;
// Hits without a path seldom come more than a few in a row, unless the loop is too fast to matter.
constexpr size_t kFurthestPath = 16;

// The nearest loop before `index`, unless code that cannot be seen lies between.
SiteId LoopBefore(const Path& path, size_t index) {
  for (const Place& place : path | std::views::take(index) | std::views::reverse) {
    if (place.kind != Place::Kind::kFunction)
      return place.kind == Place::Kind::kLoop ? place.id : 0;
  }
  return 0;
}

// The same sleep twice over is two passes of the nearest loop.
Turn TurnOfRepeat(const Observation& before, const Observation& after) {
  if (before.path.size() != after.path.size() || before.ongoing ||
      before.kind != Observation::Kind::kWaitForTime || after.kind != before.kind ||
      before.to.time_ns - before.from.time_ns < kShortestPassSleepNs) {
    return {};
  }
  Turn turn{.is_repeat = true};
  for (const Place& place : after.path | std::views::reverse) {
    if (place.kind == Place::Kind::kHidden || place.Has(Place::kRuntimes)) continue;
    if (place.kind == Place::Kind::kLoop) {
      turn.loop = place.id;
      break;
    }
    if (turn.call == 0) turn.call = place.id;
  }
  return turn;
}

}  // namespace

Turn TurnBetween(const Observation& before, const Observation& after) {
  const Path& was = before.path;
  const Path& is = after.path;
  size_t at = 0;
  while (at < was.size() && at < is.size() && was[at].id == is[at].id &&
         was[at].order == is[at].order)
    ++at;
  if (at == was.size() || at == is.size()) return TurnOfRepeat(before, after);
  if (was[at].id != is[at].id) return {.entered_from = at};
  // The same function, at another place. The loops that hold both places follow it.
  size_t end = at + 1;
  while (end < was.size() && end < is.size() && is[end].kind == Place::Kind::kLoop &&
         was[end].id == is[end].id) {
    ++end;
  }
  if (is[at].order > was[at].order) return {.entered_from = end};
  if (end > at + 1) return {.loop = is[end - 1].id, .entered_from = end};
  if (is[at].Has(Place::kResumable)) return {.entered_from = at};
  return {.loop = LoopBefore(is, at), .call = is[at].id, .entered_from = at};
}

bool HistoryEntry::WasArmed(ProbeId probe) const { return std::ranges::count(armed, probe) > 0; }

Whereabouts Whereabouts::Of(const HistoryEntry& entry, SiteId site, SiteId anchor) {
  const Observation& seen = entry.seen;
  if (!seen.has_path) return {seen.arrival == site ? State::kInside : State::kUnknown};
  const auto place = std::ranges::find(seen.path, site, &Place::id);
  if (place == seen.path.end()) {
    if (seen.is_cut) return {};
    const bool goes_on = anchor != 0 && std::ranges::count(seen.path, anchor, &Place::id) > 0;
    return {goes_on ? State::kSuspended : State::kOutside};
  }
  const size_t index = place - seen.path.begin();
  const bool has_entered = index >= entry.turn.entered_from && anchor == 0;
  const bool is_call = place->kind == Place::Kind::kFunction;
  return {.state = State::kInside,
          .index = index,
          .is_fetching = place->Has(Place::kFetching),
          .has_turned = is_call ? entry.turn.call == site || has_entered : entry.turn.loop == site,
          .has_reentered = !is_call && (has_entered || (seen.enters && seen.arrival == site))};
}

const HistoryEntry& ObservationHistory::Add(Observation seen, size_t max_places) {
  HistoryEntry entry{.span = Between(seen.from, seen.to)};
  if (!entries_.empty()) {
    const Observation& last = entries_.back().seen;
    entry.span = Between(last.to, seen.to);
    entry.goes_on = last.ongoing;
    auto recent = entries_ | std::views::reverse | std::views::take(kFurthestPath);
    const auto before =
        std::ranges::find_if(recent, [](const HistoryEntry& one) { return one.seen.has_path; });
    if (seen.has_path && before != recent.end()) entry.turn = TurnBetween((*before).seen, seen);
    std::erase_if(probes_, [&](const auto& one) { return one.second.until_ns < last.to.time_ns; });
    for (const auto& [probe, armed] : probes_) {
      if (armed.from_ns <= last.to.time_ns && seen.from.time_ns <= armed.until_ns)
        entry.armed.push_back(probe);
    }
  }
  places_ += seen.path.size() + kPlacesOfAnEntry;
  entry.seen = std::move(seen);
  entries_.push_back(std::move(entry));
  while (entries_.size() > kMaxEntries ||
         (places_ > max_places && entries_.size() > kFewestEntries)) {
    places_ -= entries_.front().seen.path.size() + kPlacesOfAnEntry;
    entries_.pop_front();
    has_dropped_ = true;
  }
  return entries_.back();
}

void ObservationHistory::OnProbeChange(const ProbeChange& change) {
  if (change.armed) {
    probes_[change.probe] = {change.time_ns, INT64_MAX};
  } else if (const auto found = probes_.find(change.probe); found != probes_.end()) {
    found->second.until_ns = change.time_ns;
  }
}

bool ObservationHistory::IsArmed(ProbeId probe) const {
  const auto found = probes_.find(probe);
  return found != probes_.end() && found->second.until_ns == INT64_MAX;
}

void ObservationHistory::OnHitsLost(int64_t until_ns) {
  for (auto& [probe, armed] : probes_) armed.from_ns = std::max(armed.from_ns, until_ns + 1);
}

}  // namespace stepscope
