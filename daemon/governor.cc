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

constexpr int kRoundsBeforeACut = 3;
// Probes that take this much of the target are not given further rounds.
constexpr double kRuinousShare = 0.25;
constexpr int kMostPatience = 3600;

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
  const auto own = static_cast<double>(now.profiler_cpu_ns - before.profiler_cpu_ns);
  const double own_for_hits =
      hits * std::min<double>(kMostOwnNsOfAHit, own / (hits + kWeightOfAStack * stacks +
                                                       kWeightOfASecond * elapsed / kSecond));
  Cost cost{.sampling = (stacks * kTargetNsOfAStack + own - own_for_hits) / busy,
            .steps = (hits * kTargetNsOfAHit + own_for_hits) / busy};
  uint64_t most = 0;
  for (uint32_t series = 0; series < kMaxSeries; ++series) {
    const uint64_t count = now.counts.hits_of_series[series] - before.counts.hits_of_series[series];
    if (count <= most) continue;
    most = count;
    cost.busiest_series = series;
  }
  return cost;
}

std::optional<Governor::Change> Governor::Judge(const Usage& now) {
  const Cost cost = CostSince(last_, now);
  last_ = now;
  // What was in the ring when its probes went says nothing of the cost from here on.
  if (cost.busiest_series && (sampled_series_ >> *cost.busiest_series & 1) != 0)
    return std::nullopt;

  const double total = cost.sampling + cost.steps;
  const double budgeted = (budget_.rate_is_explicit ? 0 : cost.sampling) +
                          (budget_.steps_are_explicit ? 0 : cost.steps);
  const bool over_cap = total > budget_.cap;
  const double share = over_cap ? total : budgeted;
  const double allowed = over_cap ? budget_.cap : budget_.share;
  if (share > allowed) {
    rounds_under_ = 0;
    least_excess_ = rounds_over_ == 0 ? share / allowed : std::min(least_excess_, share / allowed);
    const bool ruinous = cost.steps > kRuinousShare && (over_cap || !budget_.steps_are_explicit);
    if (++rounds_over_ < kRoundsBeforeACut && !ruinous) return std::nullopt;
    rounds_over_ = 0;
    return Cut(cost, share, allowed, over_cap);
  }
  rounds_over_ = 0;
  const bool has_room = total + cost.sampling < budget_.cap &&
                        (budget_.rate_is_explicit || budgeted + cost.sampling < budget_.share);
  rounds_under_ = has_room ? rounds_under_ + 1 : 0;
  if (halvings_ == 0 || rounds_under_ < patience_) return std::nullopt;
  rounds_under_ = 0;
  --halvings_;
  return Change{.hz = hz(), .share = share, .allowed_share = allowed};
}

std::optional<Governor::Change> Governor::Cut(const Cost& cost, double share, double allowed,
                                              bool over_cap) {
  Change change{.share = share, .allowed_share = allowed};
  const bool may_lower = (over_cap || !budget_.rate_is_explicit) && hz() / 2 >= kLowestHz;
  const bool steps_are_to_blame =
      may_lower ? cost.steps > cost.sampling : cost.steps > allowed / 10;
  if (cost.busiest_series && (over_cap || !budget_.steps_are_explicit) && steps_are_to_blame) {
    change.sampled_series = *cost.busiest_series;
    sampled_series_ |= 1U << change.sampled_series;
    return change;
  }
  if (!may_lower) return std::nullopt;
  for (; least_excess_ > 1 && hz() / 2 >= kLowestHz; least_excess_ /= 2) ++halvings_;
  // Each cut makes the next raise wait longer, so that a long run's rate does not keep swinging.
  patience_ = std::min(2 * patience_, kMostPatience);
  change.hz = hz();
  return change;
}

}  // namespace stepscope
