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
// The default interval between samples. A statement that computes for longer between its waits is
// never seen to repeat one.
constexpr int64_t kLongestUnsampledNs = 10 * kMillisecond;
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

size_t SharedLength(const Path& one, const Path& other) {
  const auto is_same = [](const Place& a, const Place& b) {
    return a.id == b.id && a.order == b.order;
  };
  return std::ranges::mismatch(one, other, is_same).in1 - one.begin();
}

// Whether the thread is still, or again, at the place of its latest sleep. Hits, samples and waits
// for a CPU or the GIL come between two sleeps by chance, and must not hide that there were two.
bool FollowsSleep(const std::deque<HistoryEntry>& entries, const Observation& seen) {
  bool is_next = true;
  for (const HistoryEntry& entry :
       entries | std::views::reverse | std::views::take(kFurthestPath)) {
    const Observation& was = entry.seen;
    if (!was.has_path) continue;
    // A hit's path lacks the native code that a sleep's ends with.
    if (SharedLength(was.path, seen.path) < std::min(was.path.size(), seen.path.size()))
      return false;
    if (was.kind == Observation::Kind::kWaitForTime) {
      return !was.ongoing && (seen.kind != was.kind || seen.path.size() == was.path.size()) &&
             was.to.time_ns - entry.began_ns >= kShortestPassSleepNs &&
             (is_next || seen.from.cpu_ns - was.to.cpu_ns < kLongestUnsampledNs);
    }
    if (was.waker_tid != 0) return false;
    is_next = false;
  }
  return false;
}

// The same sleep twice over is two passes of the nearest loop.
Turn TurnOfRepeat(const Path& path) {
  Turn turn{.is_repeat = true};
  for (const Place& place : path | std::views::reverse) {
    if (place.kind == Place::Kind::kHidden || place.Has(Place::kRuntimes)) continue;
    if (place.kind == Place::Kind::kLoop) {
      turn.loop = place.id;
      break;
    }
    if (turn.call == 0) turn.call = place.id;
  }
  return turn;
}

Turn TurnBetween(const Path& was, const Path& is) {
  const size_t at = SharedLength(was, is);
  if (at == was.size() || at == is.size()) return {};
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

}  // namespace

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
  HistoryEntry entry{.span = Between(seen.from, seen.to), .began_ns = seen.from.time_ns};
  if (!entries_.empty()) {
    const Observation& last = entries_.back().seen;
    entry.span = Between(last.to, seen.to);
    entry.goes_on = last.ongoing;
    if (entry.goes_on) entry.began_ns = entries_.back().began_ns;
    auto recent = entries_ | std::views::reverse | std::views::take(kFurthestPath);
    const auto before =
        std::ranges::find_if(recent, [](const HistoryEntry& one) { return one.seen.has_path; });
    if (seen.has_path && before != recent.end())
      entry.turn = TurnBetween((*before).seen.path, seen.path);
    if (seen.has_path && FollowsSleep(entries_, seen)) {
      entry.may_have_turned = seen.kind != Observation::Kind::kWaitForTime;
      if (!entry.may_have_turned) entry.turn = TurnOfRepeat(seen.path);
    }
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
