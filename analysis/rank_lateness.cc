#include "analysis/rank_lateness.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/string_view.h"
#include "base/clock.h"
#include "profile/quantiles.h"
#include "profile/reasons.h"

namespace stepscope {
namespace {

// Shares of a step. Ranks that do not wait for each other drift further apart by themselves.
constexpr double kAwaitedShare = 0.12;
constexpr double kLongerShare = 0.25;
constexpr double kSmallestLatenessNs = kMillisecond;
constexpr double kNearlyAsLate = 0.7;
// Of an even number it is the upper one, so that of two ranks it is the one that waits.
constexpr double kUpperMedian = 0.5001;

// Each part's time in the median rank, by key.
std::map<absl::string_view, double> MedianParts(std::span<const MeanStep> steps,
                                                const MeanStep* without, bool only_for_peer) {
  std::map<absl::string_view, std::vector<double>> by_key;
  for (const MeanStep& step : steps) {
    for (int i = 0; i < step.pace->parts_size() && &step != without; ++i) {
      const v1::Pace::Part& part = step.pace->parts(i);
      if (part.for_peer() || !only_for_peer) by_key[part.key()].push_back(step.part_ns[i]);
    }
  }
  const size_t count = steps.size() - (without == nullptr ? 0 : 1);
  std::map<absl::string_view, double> medians;
  for (auto& [key, times] : by_key) {
    if (2 * times.size() < count) continue;
    times.resize(count);
    medians[key] = Quantile(std::move(times), kUpperMedian);
  }
  return medians;
}

template <typename Value>
double MedianOfOthers(std::span<const MeanStep> steps, const MeanStep& own, const Value& value) {
  std::vector<double> values;
  for (const MeanStep& step : steps) {
    if (&step != &own) values.push_back(std::invoke(value, step));
  }
  return Quantile(std::move(values), kUpperMedian);
}

double TimeOfParts(const MeanStep& step, bool (*has_reason)(v1::Reason)) {
  double ns = 0;
  for (int i = 0; i < step.pace->parts_size(); ++i)
    ns += has_reason(step.pace->parts(i).activity().reason()) ? step.part_ns[i] : 0;
  return ns;
}

// The last to arrive is the one that does not wait where the others do.
std::vector<Lateness> ByWaits(std::span<const MeanStep> steps) {
  const std::map<absl::string_view, double> usual = MedianParts(steps, nullptr, true);
  double usual_sum_ns = 0;
  for (const auto& [key, ns] : usual) usual_sum_ns += ns;
  std::vector<Lateness> all;
  for (const MeanStep& step : steps) {
    Lateness& lateness = all.emplace_back(Lateness{&step, usual_sum_ns});
    for (int i = 0; i < step.pace->parts_size(); ++i) {
      const v1::Pace::Part& part = step.pace->parts(i);
      const auto wait = part.for_peer() ? usual.find(part.key()) : usual.end();
      if (wait != usual.end()) lateness.ns -= std::min(step.part_ns[i], wait->second);
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Lateness::ns);
  const double step_ns = MedianOfOthers(steps, *all[0].step, &MeanStep::wall_ns);
  const double least_ns = kNearlyAsLate * all[0].ns;
  all.erase(std::find_if(all.begin() + 1, all.end(),
                         [=](const Lateness& one) { return one.ns <= least_ns; }),
            all.end());
  for (Lateness& one : all) one.others_step_ns = step_ns;
  return all;
}

}  // namespace

bool Lateness::is_much() const {
  return ns >= std::max(kSmallestLatenessNs,
                        (is_awaited ? kAwaitedShare : kLongerShare) * others_step_ns);
}

std::vector<Lateness> FindLateRanks(std::span<const MeanStep> steps) {
  if (steps.size() < 2) return {};
  std::vector<Lateness> awaited = ByWaits(steps);
  if (awaited[0].is_much()) return awaited;
  const MeanStep& longest = *std::ranges::max_element(steps, {}, &MeanStep::wall_ns);
  const double step_ns = MedianOfOthers(steps, longest, &MeanStep::wall_ns);
  const Lateness longer{&longest, longest.wall_ns - step_ns, step_ns, /*is_awaited=*/false};
  const v1::Pace::Part* part = longer.is_much() ? LargestExcess(longest, steps).part : nullptr;
  return part == nullptr || part->for_peer() ? awaited : std::vector{longer};
}

// On a busy host, more work brings more waiting for a CPU with it. So that share of the waiting is
// counted with the work.
PartExcess LargestExcess(const MeanStep& own, std::span<const MeanStep> steps) {
  const auto work_of = [](const MeanStep& one) { return TimeOfParts(one, IsWork); };
  const double queue_for_work = TimeOfParts(own, IsQueueing) / std::max(work_of(own), 1.0);
  const double brought_ns =
      queue_for_work * std::max(work_of(own) - MedianOfOthers(steps, own, work_of), 0.0);
  std::map<absl::string_view, double> usual = MedianParts(steps, &own, false);
  PartExcess largest;
  for (int i = 0; i < own.pace->parts_size(); ++i) {
    const v1::Pace::Part& part = own.pace->parts(i);
    double ns = own.part_ns[i] - usual[part.key()];
    if (IsWork(part.activity().reason())) ns *= 1 + queue_for_work;
    if (IsQueueing(part.activity().reason())) ns -= brought_ns;
    if (ns > largest.ns) largest = {&part, ns};
  }
  return largest;
}

}  // namespace stepscope
