#include "collector/memory/allocation_probe.h"

#include <algorithm>

#include "base/clock.h"
#include "collector/memory/glibc_malloc.h"

namespace stepscope {
namespace {

// Several steps' tensors, for about 3 ms of the job's time.
constexpr int kHitsOfABurst = 512;
constexpr int64_t kQuietBurstNs = 50 * kMillisecond;
constexpr int64_t kBusyBurstNs = 250 * kMillisecond;
constexpr int kMostRoundsApart = 7;

// What the job pays, in a virtual machine. While a breakpoint is set, its cache line and the
// thread's switches are slower too.
constexpr int64_t kCostOfArmingNs = 100 * kMicrosecond;
constexpr int64_t kCostOfAHitNs = 5 * kMicrosecond;
constexpr int64_t kCostOfAStackNs = 11 * kMicrosecond;
constexpr int64_t kArmedNsForOneLost = 400;
// The budget: 0.7% of the job's time until the cause should be known, and 0.1% after that.
constexpr int64_t kEagerForNs = 10 * kSecond;
constexpr int64_t kEagerNsForOneSpent = 140;
constexpr int64_t kCalmNsForOneSpent = 1000;
constexpr int64_t kMostCreditNs = 10 * kMillisecond;

}  // namespace

AllocationProbe::AllocationProbe(const TargetProcess* process, DebugRegisters* registers,
                                 int64_t now_ns)
    : process_(process),
      pid_(process->pid),
      registers_(registers),
      since_ns_(now_ns),
      credit_ns_(kMostCreditNs),
      credited_ns_(now_ns) {
  for (const Watchpoint& breakpoint : AllocationSitesIn(process->space))
    sites_.push_back({breakpoint, now_ns});
}

void AllocationProbe::OnHit(const memory_event& event, int64_t time_ns) {
  Spend(kCostOfAHitNs + (event.weight != 0 ? kCostOfAStackNs : 0));
  if (!is_in_burst() || time_ns < start_ns_) return;
  if (hits_++ == 0) first_hit_ns_ = time_ns;
  last_hit_ns_ = time_ns;
  sampled_bytes_ += static_cast<double>(event.bytes * event.weight);
}

std::optional<AllocationProbe::Burst> AllocationProbe::Turn(int32_t tid, double growth_bytes_per_ns,
                                                            int64_t now_ns) {
  const int64_t earned_ns =
      (now_ns - std::exchange(credited_ns_, now_ns)) /
      (now_ns - since_ns_ < kEagerForNs ? kEagerNsForOneSpent : kCalmNsForOneSpent);
  credit_ns_ = std::min(credit_ns_ + earned_ns, kMostCreditNs);
  std::optional<Burst> ended;
  if (is_in_burst() &&
      (hits_ >= kHitsOfABurst || lease_.expired() ||
       now_ns - start_ns_ >= (sites_[site_].is_busy ? kBusyBurstNs : kQuietBurstNs))) {
    ended = End(growth_bytes_per_ns, now_ns);
  }
  // The next waits a turn, so that the last one's remaining hits are not taken for its own.
  if (!is_in_burst() && !ended && credit_ns_ > 0 && !sites_.empty()) Begin(tid, now_ns);
  return ended;
}

void AllocationProbe::Begin(int32_t tid, int64_t now_ns) {
  site_ = (site_ + 1) % sites_.size();
  while (sites_[site_].rounds_to_skip-- > 0) site_ = (site_ + 1) % sites_.size();
  Spend(kCostOfArmingNs);
  lease_ = registers_->Borrow(*process_, tid, sites_[site_].breakpoint);
  const DebugRegisters::LeasePtr lease = lease_.lock();
  if (lease == nullptr) {
    credit_ns_ = -kMostCreditNs;  // A register seldom comes free soon.
    return;
  }
  start_ns_ = std::max(now_ns, MonotonicNow());
  hits_ = 0;
  sampled_bytes_ = 0;
  lease->Grant(kHitsOfABurst);
}

AllocationProbe::Burst AllocationProbe::End(double growth_bytes_per_ns, int64_t now_ns) {
  registers_->GiveBack(pid_, lease_);
  const int64_t start_ns = std::exchange(start_ns_, 0);
  const bool is_spent = hits_ >= kHitsOfABurst;
  Spend(((is_spent ? last_hit_ns_ : now_ns) - start_ns) / kArmedNsForOneLost);
  // A grant that runs out has seen only the start of a flurry of calls, however long it had waited.
  const int64_t length_ns =
      std::max(is_spent ? last_hit_ns_ - first_hit_ns_ : now_ns - start_ns, kMillisecond);
  Site& site = sites_[site_];
  site.is_busy = 4 * sampled_bytes_ >= growth_bytes_per_ns * static_cast<double>(length_ns);
  site.rounds_apart = site.is_busy ? 0 : std::min(2 * site.rounds_apart + 1, kMostRoundsApart);
  site.rounds_to_skip = site.rounds_apart;
  const int64_t stands_for_ns = now_ns - std::exchange(site.last_end_ns, now_ns);
  return {start_ns,
          std::max(1.0, static_cast<double>(stands_for_ns) / static_cast<double>(length_ns))};
}

void AllocationProbe::Spend(int64_t cost_ns) {
  credit_ns_ -= cost_ns;
  registers_->AddSideCost(cost_ns);
}

}  // namespace stepscope
