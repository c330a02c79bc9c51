#include "profile/time_breakdown.h"

#include <algorithm>
#include <vector>

#include "profile/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kMaxUses = 1024;

// A sample on the CPU names no file, though the waits beside it do.
void Take(const ThreadExample& seen, bool is_better, ThreadExample& kept) {
  if (is_better) kept.thread = seen.thread;
  if (seen.target != nullptr && (is_better || kept.target == nullptr)) kept.target = seen.target;
}

}  // namespace

bool TimeUse::lacks_cpu() const { return IsQueueing(own.reason) || IsQueueing(cause.reason); }

void TimeBreakdown::Add(const TimeUse& use, const Entry& entry) {
  if (entry.ns <= 0) return;
  Entry& sum = entries_[use];
  const bool is_largest = entry.largest_ns > sum.largest_ns;
  Take(entry.own, is_largest, sum.own);
  Take(entry.cause, is_largest, sum.cause);
  sum.ns += entry.ns;
  sum.largest_ns = std::max(sum.largest_ns, entry.largest_ns);
}

void TimeBreakdown::Add(const TimeBreakdown& other, double weight, double scale) {
  step_count_ += other.step_count_ * weight;
  for (auto [use, entry] : other.entries_) {
    entry.ns *= weight * scale;
    Add(use, entry);
  }
  if (entries_.size() > kMaxUses) ShrinkTo(kMaxUses / 2);
}

TimeBreakdown TimeBreakdown::Only(absl::FunctionRef<bool(const TimeUse&)> keep) const {
  TimeBreakdown kept(step_count_);
  for (const auto& entry : entries_) {
    if (keep(entry.first)) kept.entries_.insert(kept.entries_.end(), entry);
  }
  return kept;
}

TimeBreakdown TimeBreakdown::Over(double step_count) const {
  TimeBreakdown spread = *this;
  spread.step_count_ = step_count;
  return spread;
}

void TimeBreakdown::ShrinkTo(size_t uses) {
  if (entries_.size() <= uses) return;
  std::vector<std::pair<TimeUse, Entry>> all(entries_.begin(), entries_.end());
  std::ranges::stable_sort(all, std::greater(), [](const auto& entry) { return entry.second.ns; });
  entries_.clear();
  for (size_t i = 0; i < all.size(); ++i) {
    auto& [use, entry] = all[i];
    if (i >= uses) use.own.path = use.cause.path = 0;
    Add(use, entry);
  }
}

void TimeBreakdown::FillUnsampled(const TimeBreakdown& like) {
  for (const bool is_work : {true, false}) {
    const auto is_of_kind = [=](const TimeUse& use) {
      return !IsQueueing(use.own.reason) && IsWork(use.own.reason) == is_work;
    };
    const auto is_missing = [&](const TimeUse& use) { return use.is_unsampled && is_of_kind(use); };
    const double missing_ns = Only(is_missing).total_ns();
    if (missing_ns == 0) continue;
    const TimeBreakdown sampled = like.Only([&](const TimeUse& use) {
      return !use.is_unsampled && !use.lacks_cpu() && is_of_kind(use);
    });
    if (sampled.entries_.empty()) continue;
    std::erase_if(entries_, [&](const auto& entry) { return is_missing(entry.first); });
    Add(sampled.Over(0), 1, missing_ns / sampled.total_ns());
  }
}

double TimeBreakdown::total_ns() const {
  double sum = 0;
  for (const auto& [use, entry] : entries_) sum += entry.ns;
  return sum;
}

}  // namespace stepscope
