#include "steps/discovery/thread_loops.h"

#include <algorithm>

#include "steps/discovery/policy.h"

namespace stepscope {
namespace {

constexpr size_t kMaxTallies = 256;
// A function that is a step is called from a pool or by map(), so it is among the outermost.
constexpr size_t kMaxCallsInAPath = 4;

}  // namespace

const HistoryEntry& ThreadLoops::Add(Observation seen, const std::vector<SiteId>& pinned,
                                     size_t max_places) {
  if (newer_.time_ns == 0) older_ = newer_ = seen.from;
  if (seen.to.time_ns - newer_.time_ns > kSecond) older_ = std::exchange(newer_, seen.to);
  const HistoryEntry& entry = history_.Add(std::move(seen), max_places);
  AddTallies(entry, pinned);
  std::erase_if(open_, [&](SiteId site) {
    LoopTally& tally = tallies_.at(site);
    tally.Add(entry, Whereabouts::Of(entry, site, tally.signs().anchor));
    return !tally.is_inside();
  });
  return entry;
}

void ThreadLoops::AddTallies(const HistoryEntry& entry, const std::vector<SiteId>& pinned) {
  const auto open = [this](SiteId site) {
    if (std::ranges::count(open_, site) == 0) open_.push_back(site);
  };
  if (tallies_.contains(entry.seen.arrival)) open(entry.seen.arrival);
  const Path& path = entry.seen.path;
  size_t calls = 0;
  for (size_t i = 0; i < path.size(); ++i) {
    const Place& place = path[i];
    const bool is_call = place.kind == Place::Kind::kFunction;
    if (is_call ? !place.is_own() || place.Has(Place::kNameless) || calls >= kMaxCallsInAPath
                : place.kind != Place::Kind::kLoop ||
                      (place.Has(Place::kRuntimes) && std::ranges::count(pinned, place.id) == 0)) {
      continue;
    }
    // Within a loop of the job's own, that loop is the step.
    calls += is_call ? 1 : place.is_own() && !place.Has(Place::kNameless) ? kMaxCallsInAPath : 0;
    if (!tallies_.contains(place.id)) {
      if (tallies_.size() >= kMaxTallies) {
        const auto least = std::ranges::min_element(tallies_, {}, [&](const auto& one) {
          return std::pair(std::ranges::count(open_, one.first), one.second.time().wall_ns());
        });
        if (std::ranges::count(open_, least->first) > 0) return;
        tallies_.erase(least);
      }
      const bool entry_is_seen = history_.entries().size() > 1 || start_;
      tallies_.try_emplace(place.id, entry, i, entry_is_seen);
    }
    open(place.id);
  }
}

void ThreadLoops::OnWake() {
  for (const SiteId site : open_) tallies_.at(site).OnWake();
}

void ThreadLoops::Forget(int64_t now_ns) {
  std::erase_if(tallies_, [now_ns](const auto& entry) {
    return !entry.second.is_inside() && now_ns - entry.second.last_ns() > Policy::kForgottenAfterNs;
  });
}

const LoopTally* ThreadLoops::Find(SiteId site) const {
  const auto found = tallies_.find(site);
  return found == tallies_.end() ? nullptr : &found->second;
}

double ThreadLoops::BusyShare(int64_t now_ns) const {
  if (history_.entries().empty()) return 0;
  const Moment& latest = history_.entries().back().seen.to;
  // Time on the run queue is left out, so that a busy host changes nothing.
  const TimeSplit time = Between(older_, latest);
  const int64_t silent_ns = std::max<int64_t>(now_ns - latest.time_ns, 0);
  return static_cast<double>(time.cpu_ns) / static_cast<double>(OwnNs(time) + silent_ns + 1);
}

}  // namespace stepscope
