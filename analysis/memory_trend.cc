#include "analysis/memory_trend.h"

#include <vector>

#include "base/clock.h"

namespace stepscope {
namespace {

// An allocator's heap creeps by less than this as it settles.
constexpr int64_t kLeastGrowthBytes = 16 << 20;
constexpr double kLeastGrowthShare = 0.02;
// Of the mean rise from one quarter to the next.
constexpr double kLeastRiseShare = 0.25;
constexpr double kLeastLastRiseShare = 0.5;
// A short rise late in a run is more likely an evaluation or a checkpoint than a leak.
constexpr int64_t kShortestLateStretchNs = 10 * kSecond;

// The least floor in each of `count` equal parts. Empty if a part has none.
std::vector<MemoryFloor> LeastOfParts(std::span<const MemoryFloor> floors, int64_t from_ns,
                                      int64_t to_ns, int64_t count) {
  std::vector<MemoryFloor> parts(count);
  const int64_t part_ns = (to_ns - from_ns) / count + 1;
  for (const MemoryFloor& floor : floors) {
    // What a job frees after its last step is not part of the trend.
    if (floor.start_ns < from_ns || floor.start_ns >= to_ns || floor.end_ns > to_ns) continue;
    MemoryFloor& least = parts[(floor.start_ns - from_ns) / part_ns];
    if (least.end_ns == 0 || floor.bytes < least.bytes) least = floor;
  }
  if (std::ranges::count(parts, 0, &MemoryFloor::end_ns) > 0) parts.clear();
  return parts;
}

// Growth that was smooth has stopped if its last part shows none. Growth in stairs may be on one.
bool HasJustStopped(std::span<const MemoryFloor> floors, int64_t from_ns, int64_t to_ns,
                    double mean_rise) {
  const std::vector<MemoryFloor> parts = LeastOfParts(floors, from_ns, to_ns, 8);
  if (parts.empty()) return false;
  const auto rises = [&](size_t i) {
    return static_cast<double>(parts[i].bytes - parts[i - 1].bytes) >
           kLeastRiseShare * mean_rise / 2;
  };
  for (size_t i = 1; i + 1 < parts.size(); ++i) {
    if (!rises(i)) return false;
  }
  return !rises(parts.size() - 1);
}

std::optional<MemoryTrend> TrendBetween(std::span<const MemoryFloor> floors, int64_t from_ns,
                                        int64_t to_ns) {
  const std::vector<MemoryFloor> quarters = LeastOfParts(floors, from_ns, to_ns, 4);
  if (quarters.empty()) return std::nullopt;
  const double mean_rise = static_cast<double>(quarters[3].bytes - quarters[0].bytes) / 3;
  if (4 * mean_rise < std::max<double>(kLeastGrowthBytes,
                                       kLeastGrowthShare * static_cast<double>(quarters[0].bytes)))
    return std::nullopt;
  for (size_t i = 1; i < quarters.size(); ++i) {
    const auto rise = static_cast<double>(quarters[i].bytes - quarters[i - 1].bytes);
    if (rise < (i == 3 ? kLeastLastRiseShare : kLeastRiseShare) * mean_rise) return std::nullopt;
  }
  if (HasJustStopped(floors, from_ns, to_ns, mean_rise)) return std::nullopt;
  return MemoryTrend{quarters[0], quarters[3]};
}

}  // namespace

std::optional<MemoryTrend> FindMemoryTrend(std::span<const MemoryFloor> floors, int64_t from_ns,
                                           int64_t to_ns, int64_t shortest_ns) {
  if (floors.empty()) return std::nullopt;
  from_ns = std::max(from_ns, floors.front().start_ns);
  // A reading that reaches past the end does not count, which could leave the last quarter empty.
  for (const MemoryFloor& floor : floors) {
    if (floor.start_ns < to_ns && to_ns < floor.end_ns) to_ns = floor.start_ns;
  }
  // The first tenth may hold the end of a warm-up.
  int64_t length_ns = (to_ns - from_ns) / 10 * 9;
  if (length_ns < shortest_ns) return std::nullopt;
  if (auto trend = TrendBetween(floors, to_ns - length_ns, to_ns)) return trend;
  while ((length_ns /= 2) >= std::max(shortest_ns, kShortestLateStretchNs)) {
    const std::optional<MemoryTrend> trend = TrendBetween(floors, to_ns - length_ns, to_ns);
    const auto before = LeastOfParts(floors, to_ns - 2 * length_ns, to_ns - length_ns, 1);
    if (!trend || before.empty()) continue;
    // The tail of a faster growth is levelling off.
    const auto earlier_rise = static_cast<double>(trend->first.bytes - before[0].bytes);
    if (kLeastLastRiseShare * earlier_rise <=
        trend->bytes_per_ns() * static_cast<double>(length_ns))
      return trend;
  }
  return std::nullopt;
}

}  // namespace stepscope
