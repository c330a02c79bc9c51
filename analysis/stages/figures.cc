#include "analysis/stages/figures.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/stages/item_counts.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr double kLockIsFull = 0.3;

using Amount = StageTally::Amount;
using Interval = std::pair<int64_t, int64_t>;

// More threads than this were at work at once for a moment, but only as one handed over to another.
constexpr double kPassingShare = 0.02;
constexpr uint64_t kFewestItems = 3;

enum class Use : uint8_t { kCpu, kGilHeld, kGilWait, kIo, kLock, kRunQueue, kStarved, kHeldBack };

Use UseOf(const StageSample& sample, const StageGroup& group) {
  const StageTally::Key& key = sample.key;
  if (IsQueueing(key.reason)) return Use::kRunQueue;
  if (key.reason == v1::REASON_GIL) return Use::kGilWait;
  if (IsWork(key.reason) || key.reason == v1::REASON_SPIN)
    return key.holds_gil ? Use::kGilHeld : Use::kCpu;
  if (sample.at_queue()) return sample.role == Role::kGive ? Use::kHeldBack : Use::kStarved;
  // Between the steps of a stage that was named, a sleep is that of a loop which polls its queue.
  if (key.reason == v1::REASON_SLEEP && group.series && (key.series_mask >> *group.series & 1) == 0)
    return Use::kStarved;
  // A wait that no thread ends has timed out, as in Event.wait.
  if (sample.role != Role::kLock || key.waker == 0) return Use::kIo;
  return group.tids.contains(key.waker) ? Use::kLock : Use::kStarved;
}

bool IsBusy(Use use) { return use != Use::kStarved && use != Use::kHeldBack; }

// The most that overlap, for more than a passing share of the time that they span.
uint32_t MostAtOnce(const std::vector<Interval>& intervals) {
  std::vector<std::pair<int64_t, int>> edges;
  for (const auto& [start_ns, end_ns] : intervals) {
    if (end_ns > start_ns) edges.insert(edges.end(), {{start_ns, 1}, {end_ns, -1}});
  }
  if (edges.empty()) return 1;
  std::ranges::sort(edges);
  std::map<int, double> time_at;
  int level = 0;
  for (size_t i = 0; i + 1 < edges.size(); ++i)
    time_at[level += edges[i].second] += static_cast<double>(edges[i + 1].first - edges[i].first);
  double left_ns = kPassingShare * static_cast<double>(edges.back().first - edges.front().first);
  for (const auto& [count, ns] : time_at | std::views::reverse) {
    left_ns -= ns;
    if (left_ns < 0) return std::max(count, 1);
  }
  return 1;
}

std::vector<Interval> TimesAtWork(const StageGroup& group, const StageEvidence& evidence) {
  std::vector<Interval> times;
  if (!group.shares_threads) {
    std::map<int32_t, Amount> lives;
    for (const StageSample* sample : group.samples) lives[sample->key.tid].Add(sample->amount);
    for (const Amount& life : lives | std::views::values)
      times.emplace_back(life.first_ns, life.last_ns);
    return times;
  }
  const auto steps = evidence.tally.steps.find(group.name);
  if (group.series && steps != evidence.tally.steps.end() && !steps->second.recent.empty())
    return {steps->second.recent.begin(), steps->second.recent.end()};
  std::set<PathId> paths;
  for (const StageSample* sample : group.samples) paths.insert(sample->key.path);
  for (const StageTally::Interval& interval : evidence.tally.intervals) {
    if (group.series ? (interval.series_mask >> *group.series & 1) != 0
                     : paths.contains(interval.from_path) && paths.contains(interval.path)) {
      times.emplace_back(interval.start_ns, interval.end_ns);
    }
  }
  return times;
}

// Of the time that the latest intervals span, the share in which any of the group's threads works.
double ShareAtWork(const StageGroup& group, const StageEvidence& evidence) {
  std::set<std::pair<int32_t, PathId>> places;
  for (const StageSample* sample : group.samples) {
    if (!sample->at_queue()) places.emplace(sample->key.tid, sample->key.path);
  }
  std::vector<Interval> times;
  for (const StageTally::Interval& interval : evidence.tally.intervals) {
    if (places.contains({interval.tid, interval.path}))
      times.emplace_back(interval.start_ns, interval.end_ns);
  }
  if (times.empty()) return 0;
  std::ranges::sort(times);
  int64_t covered_ns = 0;
  int64_t until_ns = times[0].first;
  for (const auto& [start_ns, end_ns] : times) {
    covered_ns += std::max<int64_t>(end_ns - std::max(start_ns, until_ns), 0);
    until_ns = std::max(until_ns, end_ns);
  }
  return static_cast<double>(covered_ns) /
         static_cast<double>(std::max<int64_t>(until_ns - times[0].first, 1));
}

void SetItems(const StageEvidence& evidence, double active_ns, MeasuredStage* measured) {
  const StageGroup& group = *measured->group;
  const auto [items, ordinal, misses_steps] = ItemsOf(group, evidence);
  if (items.count < kFewestItems || items.span_ns() == 0) return;
  const auto count = static_cast<double>(items.count);
  // Steps have both ends in their span, and arrivals only their starts.
  const double rate = (items.ns > 0 ? count : count - 1) / items.span_ns();
  const Amount work = group.Sum([&, ordinal = ordinal](const StageSample& sample) {
    return IsBusy(UseOf(sample, group)) && (!ordinal || sample.key.counters > *ordinal);
  });
  const double item_ns = ordinal                         ? work.ns / count
                         : items.ns > 0 && !misses_steps ? measured->busy_ns / count
                                                         : measured->busy_ns / active_ns / rate;
  measured->stage.set_items_per_second(rate * 1e9);
  measured->stage.set_item_ns(std::llround(std::min(item_ns, 1e18)));
  measured->is_seen_for_each_item = static_cast<double>(work.count) >= 0.9 * count;
}

void SetShares(std::map<Use, double> by_use, MeasuredStage* measured) {
  v1::Stage* stage = &measured->stage;
  const double busy_ns = measured->busy_ns;
  const auto share = [&](Use use) { return busy_ns > 0 ? by_use[use] / busy_ns : 0; };
  stage->set_cpu(share(Use::kCpu));
  stage->set_gil(share(Use::kGilHeld) + share(Use::kGilWait));
  stage->set_io(share(Use::kIo));
  stage->set_lock(share(Use::kLock));
  stage->set_run_queue(share(Use::kRunQueue));
  // Of two threads that take turns at a lock, each waits for only half of the time.
  if (stage->lock() >= kLockIsFull) return stage->set_limit(v1::Stage::LIMIT_LOCK);
  // Where CPUs are short, much of a wait for the GIL is its holder's wait for one.
  if (const double queued_ns = by_use[Use::kRunQueue]; queued_ns > 0)
    measured->gil_wait_for_cpu_ns =
        measured->gil_wait_ns * queued_ns / (measured->cpu_ns + queued_ns);
  const double gil_wait_ns = measured->gil_wait_ns - measured->gil_wait_for_cpu_ns;
  // Waiting for a CPU goes with whichever way it uses one.
  const bool with_gil = by_use[Use::kGilHeld] + gil_wait_ns > by_use[Use::kCpu];
  stage->set_limit(
      Heaviest<v1::Stage::Limit>({{with_gil ? v1::Stage::LIMIT_GIL : v1::Stage::LIMIT_CPU,
                                   std::max(stage->gil(), stage->cpu()) + stage->run_queue()},
                                  {v1::Stage::LIMIT_IO, stage->io()}})
          .first);
}

}  // namespace

Amount ActiveTime(const std::vector<StageGroup>& groups) {
  std::vector<int64_t> starts;
  Amount active;
  for (const StageGroup& group : groups) {
    if (group.samples.empty()) continue;
    starts.push_back(group.Sum([](const StageSample&) { return true; }).first_ns);
    active.Add(group.Sum([&](const StageSample& sample) { return IsBusy(UseOf(sample, group)); }));
  }
  std::ranges::sort(starts);
  if (starts.size() > 1) active.first_ns = std::max(active.first_ns, starts[1]);
  return active;
}

MeasuredStage Measure(const StageGroup& group, const StageEvidence& evidence, double active_ns) {
  MeasuredStage measured{.group = &group, .first_ns = INT64_MAX};
  std::map<Use, double> by_use;
  std::map<v1::Reason, double> io;
  std::map<std::pair<FunctionId, uint32_t>, double> places;
  for (const StageSample* sample : group.samples) {
    const Use use = UseOf(*sample, group);
    by_use[use] += sample->amount.ns;
    if (const ThreadInfo& thread = evidence.tally.threads.at(sample->key.tid))
      measured.pids.insert(thread->pid());
    if (!IsBusy(use)) continue;
    measured.busy_ns += sample->amount.ns;
    measured.first_ns = std::min(measured.first_ns, sample->amount.first_ns);
    if (use == Use::kIo) io[sample->key.reason] += sample->amount.ns;
    if (const std::vector<CodeSite>& own = sample->meaning->own; !own.empty())
      places[{own.back().function, own.back().line}] += sample->amount.ns;
  }
  measured.gil_held_ns = by_use[Use::kGilHeld];
  measured.gil_wait_ns = by_use[Use::kGilWait];
  measured.cpu_ns = by_use[Use::kCpu] + by_use[Use::kGilHeld];
  measured.io_reason = Heaviest(io).first;

  v1::Stage& stage = measured.stage;
  stage.set_name(group.name);
  if (group.function != 0)
    *stage.mutable_function() = evidence.paths.function(group.function).place;
  if (const auto [function, line] = Heaviest(places).first; function != 0)
    *stage.mutable_busiest() = evidence.paths.PlaceOf({function, line});
  SetShares(by_use, &measured);
  // Coroutines' steps overlap on one thread, which its samples cannot show.
  if (group.series && group.shares_threads) {
    measured.busy_ns =
        std::max(measured.busy_ns, ItemsOf(group, evidence).items.ns - by_use[Use::kStarved] -
                                       by_use[Use::kHeldBack]);
  }
  const auto least = static_cast<uint32_t>(std::min(measured.busy_ns / active_ns + 0.75, 1e6));
  stage.set_concurrency(
      std::max(MostAtOnce(TimesAtWork(group, evidence)), group.shares_threads ? least : 1));
  stage.set_process_count(measured.pids.size());
  const double capacity_ns =
      std::max(stage.concurrency() * active_ns,
               measured.busy_ns + by_use[Use::kStarved] + by_use[Use::kHeldBack]);
  stage.set_busy(measured.busy_ns / capacity_ns);
  stage.set_held_back(by_use[Use::kHeldBack] / capacity_ns);
  stage.set_starved(group.shares_threads ? std::max(1 - stage.busy() - stage.held_back(), 0.0)
                                         : by_use[Use::kStarved] / capacity_ns);
  if (stage.concurrency() > 1) measured.share_at_work = ShareAtWork(group, evidence);
  SetItems(evidence, active_ns, &measured);
  return measured;
}

}  // namespace stepscope
