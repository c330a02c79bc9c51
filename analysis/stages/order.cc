#include "analysis/stages/order.h"

#include <algorithm>
#include <tuple>

namespace stepscope {
namespace {

// The time for which one stage has waited for another, as the later or the earlier of the two.
using Flows = std::map<std::pair<const StageGroup*, const StageGroup*>, double>;

Flows FlowsBetween(const std::vector<MeasuredStage>& stages, const StageSamples& samples) {
  std::map<int32_t, const StageGroup*> owners;
  for (const MeasuredStage& one : stages) {
    if (one.group->shares_threads) continue;
    for (const int32_t tid : one.group->tids) owners[tid] = one.group;
  }
  // A queue between processes has a thread that writes for the stage which wakes it.
  std::map<int32_t, std::map<int32_t, double>> helpers;
  for (const StageSample& sample : samples.all()) {
    if (!owners.contains(sample.key.tid) && sample.role == Role::kLock &&
        owners.contains(sample.key.waker))
      helpers[sample.key.tid][sample.key.waker] += sample.amount.ns;
  }
  for (const auto& [tid, wakers] : helpers) owners[tid] = owners[Heaviest(wakers).first];

  Flows flows;
  for (const MeasuredStage& one : stages) {
    for (const StageSample* sample : one.group->samples) {
      const auto waker = owners.find(sample->key.waker);
      if (!sample->is_idle() || waker == owners.end() || waker->second == one.group) continue;
      flows[sample->role == Role::kTake ? std::pair(waker->second, one.group)
                                        : std::pair(one.group, waker->second)] += sample->amount.ns;
    }
  }
  return flows;
}

}  // namespace

bool PutInOrder(const StageEvidence& evidence, bool seen_from_start,
                std::vector<MeasuredStage>* stages) {
  const bool are_asked_for = std::ranges::all_of(*stages, [&](const MeasuredStage& one) {
    const std::optional<uint32_t>& series = one.group->series;
    return series &&
           evidence.run.series(static_cast<int>(*series)).kind() != v1::Series::KIND_NAMED;
  });
  const bool starts_tell =
      seen_from_start && std::ranges::all_of(*stages, [](const MeasuredStage& one) {
        return one.group->series || one.is_seen_for_each_item;
      });
  std::ranges::stable_sort(*stages, {}, [&](const MeasuredStage& one) {
    const v1::Place& place = one.stage.function();
    return std::tuple(one.group->series, starts_tell ? one.first_ns : 0, place.file(),
                      place.line());
  });
  Flows flows = FlowsBetween(*stages, evidence.samples);
  for (auto next = stages->begin(); next != stages->end(); ++next) {
    const auto inflow = [&](const MeasuredStage& one) {
      double ns = 0;
      for (auto other = next; other != stages->end(); ++other)
        ns += std::max(flows[{other->group, one.group}] - flows[{one.group, other->group}], 0.0);
      return ns;
    };
    const auto source = std::ranges::min_element(next, stages->end(), {}, inflow);
    std::rotate(next, source, source + 1);
  }
  return are_asked_for || starts_tell;
}

}  // namespace stepscope
