#include "analysis/stages/given_stages.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace stepscope {
namespace {

// A thread belongs to a stage that has this much of its time in any.
constexpr double kOwnShare = 0.9;
constexpr uint64_t kFewestNamedSteps = 5;

uint32_t StageSeries(const StageEvidence& evidence) {
  uint32_t asked = 0;
  uint32_t named = 0;
  for (int i = 0; i < evidence.run.series_size(); ++i) {
    const v1::Series& series = evidence.run.series(i);
    const auto steps = evidence.tally.steps.find(series.name());
    const bool has_steps = steps != evidence.tally.steps.end();
    if (series.discovered() || series.kind() == v1::Series::KIND_WINDOW ||
        (has_steps && steps->second.holds_others)) {
      continue;
    }
    if (series.kind() != v1::Series::KIND_NAMED) {
      asked |= 1U << i;
    } else if (has_steps && steps->second.recent.size() >= kFewestNamedSteps) {
      named |= 1U << i;
    }
  }
  return asked != 0 ? asked : std::popcount(named) >= 2 ? named : 0;
}

struct ThreadUse {
  std::map<uint32_t, double> by_series;
  StageTally::Amount total;
  bool in_pool = false;

  std::optional<uint32_t> OwnSeries() const {
    const auto [series, ns] = Heaviest(by_series);
    return !in_pool && ns > 0 && ns >= kOwnShare * total.ns ? std::optional(series) : std::nullopt;
  }
};

}  // namespace

std::vector<StageGroup> GivenStages(const StageEvidence& evidence) {
  const uint32_t stages = StageSeries(evidence);
  std::map<uint32_t, StageGroup> groups;
  std::map<int32_t, ThreadUse> threads;
  for (uint32_t rest = stages; rest != 0; rest &= rest - 1) {
    const uint32_t series = std::countr_zero(rest);
    groups[series] = {.name = evidence.run.series(static_cast<int>(series)).name(),
                      .series = series};
  }
  for (const StageSample& sample : evidence.samples.all()) {
    for (uint32_t rest = sample.key.series_mask & stages; rest != 0; rest &= rest - 1) {
      const uint32_t series = std::countr_zero(rest);
      groups[series].Add(&sample);
      ThreadUse& thread = threads[sample.key.tid];
      thread.by_series[series] += sample.amount.ns;
      thread.total.Add(sample.amount);
      thread.in_pool |= sample.meaning->in_pool;
    }
  }
  // Between its steps, a stage's own thread is at its queues. So is a pool's that runs a loop.
  for (const StageSample& sample : evidence.samples.all()) {
    const auto thread = threads.find(sample.key.tid);
    if (thread != threads.end() && sample.is_idle() && !sample.meaning->own.empty())
      thread->second.in_pool = false;
  }
  for (const StageSample& sample : evidence.samples.all()) {
    const auto thread = threads.find(sample.key.tid);
    if ((sample.key.series_mask & stages) != 0 || thread == threads.end()) continue;
    const StageTally::Amount& steps = thread->second.total;
    const bool is_between =
        sample.amount.last_ns > steps.first_ns && sample.amount.first_ns < steps.last_ns;
    const std::optional<uint32_t> series = thread->second.OwnSeries();
    if (series && sample.role != Role::kAway && (is_between || sample.at_queue()))
      groups[*series].Add(&sample);
  }
  std::vector<StageGroup> list;
  for (auto& [series, group] : groups) {
    group.shares_threads = std::ranges::any_of(group.tids, [&, series = series](int32_t tid) {
      return threads[tid].OwnSeries() != series;
    });
    list.push_back(std::move(group));
  }
  return list;
}

}  // namespace stepscope
