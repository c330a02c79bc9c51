#include "collector/probes/overhead_meter.h"

#include <algorithm>

namespace stepscope {
namespace {

// Five samples at the default rate. With fewer, chance would decide.
constexpr int64_t kSmallestBurstNs = 50 * kMillisecond;
// A larger share is an average over this long, so that a job may copy in spurts.
constexpr double kAveragedNs = 5 * kSecond;
// Of a burst, for registers that only add precision, and that nobody has asked for.
constexpr double kCheapShare = 0.3;
// Short, so that a pause for a job's imports does not reach far into its steps.
constexpr int64_t kShortestQuietNs = 250 * kMillisecond;
constexpr int64_t kLongestQuietNs = 60 * kSecond;
// Room for two samples, or the first one after a pause would begin the next.
constexpr int64_t kPaidOffNs = 20 * kMillisecond;
// A pause that comes within this many quiet times of the last one is a relapse.
constexpr int64_t kQuietTimesForARecovery = 8;

}  // namespace

OverheadMeter::OverheadMeter(double share)
    : share_(share),
      burst_ns_(std::max(kSmallestBurstNs, static_cast<int64_t>(share * kAveragedNs))) {}

void OverheadMeter::OnLost(int64_t time_ns, int64_t lost_ns) {
  // Lost time earns nothing.
  debt_ns_ = DebtAt(time_ns - lost_ns) + lost_ns;
  debt_time_ns_ = std::max(debt_time_ns_, time_ns);
  if (debt_ns_ < burst_ns_) return;
  if (Allows(time_ns)) {
    const bool is_relapse = time_ns - paused_until_ns_ < kQuietTimesForARecovery * quiet_ns_;
    quiet_ns_ = is_relapse ? std::min(2 * quiet_ns_, kLongestQuietNs) : kShortestQuietNs;
  }
  const int64_t paying_ns = TimeToEarn(debt_ns_ - burst_ns_ + kPaidOffNs);
  paused_until_ns_ = std::max(paused_until_ns_, time_ns + std::max(quiet_ns_, paying_ns));
}

void OverheadMeter::OnSpared(int64_t time_ns, int64_t spared_ns) {
  const int64_t latest_ns = time_ns + std::max(quiet_ns_, kShortestQuietNs);
  costly_until_ns_ =
      std::min(std::max(costly_until_ns_, time_ns) + TimeToEarn(spared_ns), latest_ns);
  if (!Allows(time_ns)) paused_until_ns_ = std::max(paused_until_ns_, costly_until_ns_);
}

bool OverheadMeter::IsCheap(int64_t time_ns) const {
  return Allows(time_ns) && time_ns >= costly_until_ns_ &&
         static_cast<double>(DebtAt(time_ns)) < kCheapShare * static_cast<double>(burst_ns_);
}

int64_t OverheadMeter::DebtAt(int64_t time_ns) const {
  const double paid_ns =
      share_ * static_cast<double>(std::max<int64_t>(time_ns - debt_time_ns_, 0));
  return static_cast<int64_t>(std::max(static_cast<double>(debt_ns_) - paid_ns, 0.0));
}

int64_t OverheadMeter::TimeToEarn(int64_t ns) const {
  constexpr double kYearNs = 3e16;  // For a share of zero.
  return static_cast<int64_t>(std::min(static_cast<double>(ns) / share_, kYearNs));
}

}  // namespace stepscope
