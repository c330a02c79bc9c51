#include "steps/discovery/trail.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"

namespace stepscope {
namespace {

constexpr size_t kMaxSights = 2048;
constexpr size_t kMinSights = 2;
constexpr int64_t kShortestPassWaitNs = kMillisecond;

const CodeShape* ShapeAt(const RoutinePlace& place) {
  return place.routine == nullptr ? nullptr : place.routine->shape();
}

std::optional<Site::Id> InnermostLoop(const RoutinePlace& place, uint64_t other_position) {
  for (const CodeLoop& loop : ShapeAt(place)->loops() | std::views::reverse) {
    if (loop.Contains(place.position) && loop.Contains(other_position))
      return Site{place.routine, &loop}.id();
  }
  return std::nullopt;
}

// The same sleep twice over is two passes of the nearest loop.
Turn TurnOfRepeat(const Path& path) {
  Turn turn;
  for (const RoutinePlace& place : path | std::views::reverse) {
    if (ShapeAt(place) == nullptr || place.routine->is_runtime) continue;
    turn.loop = InnermostLoop(place, place.position);
    if (turn.loop) break;
    if (!turn.call) turn.call = Site{place.routine}.id();
  }
  return turn;
}

}  // namespace

void SitesIn(const Path& path, std::vector<Site>* sites) {
  sites->clear();
  for (const RoutinePlace& place : path) {
    const CodeShape* shape = ShapeAt(place);
    if (shape == nullptr || place.routine->is_runtime) continue;
    sites->push_back({place.routine});
    for (const CodeLoop& loop : shape->loops()) {
      if (loop.Contains(place.position)) sites->push_back({place.routine, &loop});
    }
  }
}

Turn TurnBetween(const Sight& before, const Sight& after) {
  const auto [was, is] = std::ranges::mismatch(*before.path, *after.path);
  if (was == before.path->end() || is == after.path->end()) {
    const auto is_sleep = [](const Sight& sight) {
      return sight.kind == Sight::Kind::kWaitForTime &&
             sight.to.time_ns - sight.from.time_ns >= kShortestPassWaitNs;
    };
    const bool repeats = before.path->size() == after.path->size() && !before.ongoing &&
                         is_sleep(before) && is_sleep(after);
    return repeats ? TurnOfRepeat(*after.path) : Turn();
  }
  if (!is->IsIn(*was) || ShapeAt(*is) == nullptr ||
      !ShapeAt(*is)->GoesBack(was->position, is->position)) {
    return {};
  }
  Turn turn{.loop = InnermostLoop(*is, was->position)};
  if (turn.loop) return turn;
  // It has been called again, by the nearest loop among its callers.
  turn.call = Site{is->routine}.id();
  for (auto caller = is; !turn.loop && caller-- != after.path->begin();) {
    if (ShapeAt(*caller) == nullptr) break;
    turn.loop = InnermostLoop(*caller, caller->position);
  }
  return turn;
}

void Trail::Add(Sight sight, size_t max_places) {
  places_ += sight.path->size();
  sights_.push_back(std::move(sight));
  while (sights_.size() > kMaxSights || (places_ > max_places && sights_.size() > kMinSights)) {
    places_ -= sights_.front().path->size();
    sights_.pop_front();
  }
}

}  // namespace stepscope
