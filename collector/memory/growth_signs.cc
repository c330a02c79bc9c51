#include "collector/memory/growth_signs.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// The kernel's count can be off by nearly this much.
constexpr int64_t kSmallestRiseBytes = 512 << 10;
// After a peak, such as that of loading data, a leak must not have to climb past it to be noticed.
constexpr int64_t kSmallestDropBytes = 32 << 20;
constexpr int64_t kFirstDropNs = 400 * kMillisecond;
constexpr int kMostDoublings = 10;
constexpr int64_t kFewestHighs = 3;
// Growth has stopped when the next high is this many times overdue.
constexpr int64_t kOverdueFactor = 4;
constexpr int64_t kLeastPatienceNs = 2 * kSecond;
// Until there is a pace, a job with long steps gets this long for its next high.
constexpr int64_t kFirstPatienceNs = 60 * kSecond;

}  // namespace

void GrowthSigns::Add(int64_t time_ns, int64_t floor_bytes) {
  const bool is_high = floor_bytes >= highest_bytes_ + kSmallestRiseBytes;
  if (highest_bytes_ - floor_bytes < std::max(kSmallestDropBytes, highest_bytes_ / 10))
    near_high_ns_ = time_ns;
  // A long step has a peak each time, so each restart waits twice as long as the last.
  const bool is_past_a_peak = time_ns - near_high_ns_ > kFirstDropNs << restart_count_;
  if (is_past_a_peak) restart_count_ = std::min(restart_count_ + 1, kMostDoublings);
  if (since_ns_ == 0 || is_past_a_peak || (is_high && time_ns - latest_high_ns_ > patience_ns())) {
    since_ns_ = latest_high_ns_ = near_high_ns_ = time_ns;
    first_bytes_ = highest_bytes_ = floor_bytes;
    high_count_ = 0;
  } else if (is_high) {
    latest_high_ns_ = time_ns;
    highest_bytes_ = floor_bytes;
    ++high_count_;
  }
}

bool GrowthSigns::IsGrowing(int64_t now_ns) const {
  return high_count_ >= kFewestHighs && now_ns - latest_high_ns_ <= patience_ns();
}

bool GrowthSigns::IsOnPace(int64_t now_ns) const {
  return now_ns - latest_high_ns_ <= 2 * ns_between_highs();
}

double GrowthSigns::bytes_per_ns() const {
  return static_cast<double>(grown_bytes()) / static_cast<double>(latest_high_ns_ - since_ns_ + 1);
}

int64_t GrowthSigns::patience_ns() const {
  if (high_count_ < kFewestHighs) return kFirstPatienceNs;
  return std::max(kLeastPatienceNs, kOverdueFactor * ns_between_highs());
}

}  // namespace stepscope
