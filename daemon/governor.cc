#include "daemon/governor.h"

#include <algorithm>

#include "base/clock.h"

namespace stepscope {
namespace {

// As measured in a virtual machine; see docs/performance.md.
constexpr int64_t kTargetNsOfAStack = 11 * kMicrosecond;
constexpr int64_t kTargetNsOfAHit = 6 * kMicrosecond;
constexpr int64_t kTargetNsOfAMark = kMicrosecond;
// How the profiler's own CPU is shared out, in the cost of one hit.
constexpr double kWeightOfAStack = 4;
constexpr double kWeightOfASecond = 200;
constexpr int64_t kMostOwnNsOfAHit = 20 * kMicrosecond;

// While PyTorch is imported, one-off work costs more than sampling. In training it is under half.
constexpr double kStartUpRatio = 0.5;

constexpr int kRoundsBeforeACut = 3;
// Probes that take this much of the target are not given further rounds.
constexpr double kRuinousShare = 0.25;
constexpr int kMostPatience = 3600;
// A new rate aims at this part of the budget, so that noise does not call for the next change.
constexpr double kAim = 0.9;
// A smaller raise is not worth a note in the report.
constexpr double kSmallestRaise = 1.25;

}  // namespace

int64_t EstimateTargetOverhead(const CollectorCounts& counts) {
  return static_cast<int64_t>(counts.stacks * kTargetNsOfAStack + counts.hits * kTargetNsOfAHit +
                              counts.marks * kTargetNsOfAMark) +
         counts.probe_cost_ns;
}

Governor::Cost Governor::CostSince(const Usage& before, const Usage& now) const {
  const auto elapsed = static_cast<double>(std::max<int64_t>(now.time_ns - before.time_ns, 1));
  const double busy =
      std::max<double>(elapsed, now.counts.target_cpu_ns - before.counts.target_cpu_ns);
  const auto stacks = static_cast<double>(now.counts.stacks - before.counts.stacks);
  const auto hits = static_cast<double>(now.counts.hits - before.counts.hits);
  const auto one_off = static_cast<double>(now.one_off_cpu_ns - before.one_off_cpu_ns);
  const double own =
      std::max(static_cast<double>(now.profiler_cpu_ns - before.profiler_cpu_ns) - one_off, 0.0);
  const double own_for_hits =
      hits * std::min<double>(kMostOwnNsOfAHit, own / (hits + kWeightOfAStack * stacks +
                                                       kWeightOfASecond * elapsed / kSecond));
  Cost cost{
      .sampling = (stacks * kTargetNsOfAStack + own - own_for_hits) / busy,
      .share_of_waits = static_cast<double>(now.counts.wait_stacks - before.counts.wait_stacks) /
                        std::max(stacks, 1.0),
      .steps = (hits * kTargetNsOfAHit + own_for_hits) / busy,
      .one_off = one_off / busy};
  uint64_t most = 0;
  for (uint32_t series = 0; series < kMaxSeries; ++series) {
    const uint64_t count = now.counts.hits_of_series[series] - before.counts.hits_of_series[series];
    if (count <= most) continue;
    most = count;
    cost.busiest_series = series;
  }
  return cost;
}

// The hits of no series are those of landmarks, which have limits of their own and cannot be taken
// away here. To make room for them the rate would fall to its floor, and save less than they cost.
double Governor::BudgetedSteps(const Cost& cost) const {
  return budget_.steps_are_explicit || !cost.busiest_series ? 0 : cost.steps;
}

std::optional<Governor::Change> Governor::Judge(const Usage& now) {
  const Cost cost = CostSince(last_, now);
  last_ = now;
  // What was in the ring when its probes went says nothing of the cost from here on.
  if (cost.busiest_series && (sampled_series_ >> *cost.busiest_series & 1) != 0)
    return std::nullopt;

  const double total = cost.sampling + cost.steps;
  // A job that runs through new code also has only new stacks, which miss every cache on their way.
  const bool is_starting_up = cost.one_off > kStartUpRatio * cost.sampling;
  const double budgeted =
      (budget_.rate_is_explicit || is_starting_up ? 0 : cost.sampling) + BudgetedSteps(cost);
  const bool over_cap = total > budget_.cap;
  const double share = over_cap ? total : budgeted;
  const double allowed = over_cap ? budget_.cap : budget_.share;
  if (share > allowed) {
    rounds_under_ = 0;
    least_sampling_ = rounds_over_ == 0 ? cost.sampling : std::min(least_sampling_, cost.sampling);
    const bool ruinous = cost.steps > kRuinousShare && (over_cap || !budget_.steps_are_explicit);
    if (++rounds_over_ < kRoundsBeforeACut && !ruinous) return std::nullopt;
    rounds_over_ = 0;
    return Cut(cost, share, allowed, over_cap);
  }
  rounds_over_ = 0;
  return Raise(cost, share, allowed);
}

uint32_t Governor::RateFor(uint32_t hz, double room, double cost) const {
  // The part of the cost that no rate changes makes this too high for a cut, so the next round may
  // cut again, and too low for a raise. Neither overshoots.
  const double fitting = cost > 0 ? hz * kAim * room / cost : full_hz_;
  return static_cast<uint32_t>(
      std::clamp<double>(fitting, std::min(kLowestHz, full_hz_), full_hz_));
}

uint32_t Governor::WaitRateFor(double room, double sampling, double share_of_waits) const {
  const double of_waits = share_of_waits * sampling;
  const double left = room - (sampling - of_waits) / kAim;
  return left > 0 ? RateFor(wait_hz(), left, of_waits) : std::min(kLowestHz, full_hz_);
}

std::optional<Governor::Change> Governor::Raise(const Cost& cost, double share, double allowed) {
  double room = budget_.cap - cost.steps;
  if (!budget_.rate_is_explicit) room = std::min(room, budget_.share - BudgetedSteps(cost));
  const bool raises_waits = hz_ == full_hz_;
  uint32_t& raised_hz = raises_waits ? wait_hz_ : hz_;
  const uint32_t hz = raises_waits ? WaitRateFor(room, cost.sampling, cost.share_of_waits)
                                   : RateFor(hz_, room, cost.sampling);
  if (hz <= raised_hz || (hz < full_hz_ && hz < kSmallestRaise * raised_hz)) {
    rounds_under_ = 0;
    return std::nullopt;
  }
  least_affordable_hz_ = rounds_under_ == 0 ? hz : std::min(least_affordable_hz_, hz);
  if (++rounds_under_ < patience_) return std::nullopt;
  rounds_under_ = 0;
  Change change{.share = share, .allowed_share = allowed};
  (raises_waits ? change.wait_hz : change.hz) = raised_hz = least_affordable_hz_;
  return change;
}

std::optional<Governor::Change> Governor::Cut(const Cost& cost, double share, double allowed,
                                              bool over_cap) {
  Change change{.share = share, .allowed_share = allowed};
  const bool may_lower = (over_cap || !budget_.rate_is_explicit) && hz_ > kLowestHz;
  const bool steps_count = over_cap || !budget_.steps_are_explicit;
  // Probes are lost for good, so the budget takes them only if no rate would make room for them.
  const bool steps_are_to_blame =
      cost.steps > kAim * allowed ||
      (over_cap && cost.steps > (may_lower ? cost.sampling : allowed / 10));
  if (cost.busiest_series && steps_count && steps_are_to_blame) {
    change.sampled_series = *cost.busiest_series;
    sampled_series_ |= 1U << change.sampled_series;
    return change;
  }
  if (!may_lower) return std::nullopt;
  const double room = allowed - (over_cap ? cost.steps : BudgetedSteps(cost));
  const uint32_t hz = RateFor(hz_, room, least_sampling_);
  if (hz >= hz_) return std::nullopt;
  // Each cut makes the next raise wait longer, so that a long run's rate does not keep swinging.
  patience_ = std::min(2 * patience_, kMostPatience);
  if (cost.share_of_waits > 0.5 && wait_hz() > kLowestHz) {
    change.wait_hz = wait_hz_ = WaitRateFor(room, least_sampling_, cost.share_of_waits);
  } else {
    change.hz = hz_ = hz;
  }
  return change;
}

}  // namespace stepscope
