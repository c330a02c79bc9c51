#include "analysis/stages/tally.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/clock.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr size_t kMaxIntervals = 32'768;
constexpr size_t kMaxRecentSteps = 8192;
constexpr size_t kMaxCounters = 64;

}  // namespace

void StageTally::Amount::Add(const Amount& more) {
  ns += more.ns;
  count += more.count;
  first_ns = std::min(first_ns, more.first_ns);
  last_ns = std::max(last_ns, more.last_ns);
}

void StageTally::Add(const v1::Batch& batch, const ThreadHistory& history,
                     CodePaths::Reader& stacks) {
  AddItems(batch);
  for (const v1::Step& step : batch.steps()) AddStep(step);
  for (const v1::Sample& sample : batch.samples()) {
    threads[sample.tid()] = history.InfoOf(sample.tid());
    AddSample(sample, batch.run().start_unix_ns() + sample.offset_ns(),
              stacks.PathOf(sample.stack()));
  }
}

void StageTally::Restart() {
  cells.clear();
  threads.clear();
  intervals.clear();
  steps.clear();
  latest_.clear();
  for (Items& counted : items | std::views::values) counted.by_thread.clear();
}

void StageTally::AddItems(const v1::Batch& batch) {
  for (const v1::ItemCount& count : batch.item_counts()) {
    if (!items.contains(count.counter())) {
      if (items.size() >= kMaxCounters) continue;
      items[count.counter()].ordinal = counter_starts_.size();
      counter_starts_.push_back(count.first_unix_ns());
    }
    Items& counted = items[count.counter()];
    counted.stopped |= count.stopped();
    counted.by_thread[count.tid()].Add(
        {0, count.count(), count.first_unix_ns(), count.last_unix_ns()});
    if (count.missed_items()) counted.by_thread.clear();
  }
}

void StageTally::AddStep(const v1::Step& step) {
  Steps& series = steps[step.name()];
  if (step.has_parent() && step.parent().name() != step.name() && steps.size() < 2 * kMaxCounters)
    steps[step.parent().name()].holds_others = true;
  if (step.began_before_attach() || step.parent().name() == step.name()) return;
  const int64_t end_ns = step.start_unix_ns() + step.wall_ns();
  const Amount amount{static_cast<double>(step.wall_ns()), 1, step.start_unix_ns(), end_ns};
  if (step.boundary() != v1::BOUNDARY_EXACT) {
    series.sampled_ns += amount.ns;
    if (series.all_exact.count == 0) return;
    const auto part = [&](int64_t from_ns, int64_t to_ns) {
      return Amount{0, 0, std::max(from_ns, amount.first_ns), std::min(to_ns, end_ns)}.span_ns();
    };
    series.sampled_amid_ns += part(series.all_exact.first_ns, series.all_exact.last_ns);
    series.sampled_since_ns += part(series.all_exact.last_ns, end_ns);
    return;
  }
  series.sampled_amid_ns += std::exchange(series.sampled_since_ns, 0);
  series.exact[step.tid()].Add(amount);
  series.all_exact.Add(amount);
  series.recent.emplace_back(step.start_unix_ns(), end_ns);
  if (series.recent.size() > kMaxRecentSteps) series.recent.pop_front();
}

void StageTally::AddSample(const v1::Sample& sample, int64_t time_ns, PathId path) {
  const v1::Wait& wait = sample.wait();
  const int64_t end_ns = time_ns + wait.blocked_ns() + wait.run_queue_ns();
  Key key{.tid = sample.tid(),
          .path = path,
          .series_mask = sample.series_mask(),
          .counters = static_cast<uint32_t>(std::ranges::count_if(
              counter_starts_, [=](int64_t start_ns) { return start_ns <= end_ns; })),
          .holds_gil = sample.holds_gil()};
  const auto add = [&](v1::Reason reason, int64_t ns, uint64_t count) {
    key.reason = reason;
    if (ns > 0) cells[key].Add({static_cast<double>(ns), count, time_ns, end_ns});
  };
  add(ReasonOf(sample), sample.cpu_ns(), 1);
  add(QueueReasonOf(sample), sample.run_queue_ns(), 0);
  if (!wait.for_gil()) key.waker = wait.ongoing() ? kStillWaiting : wait.waker_tid();
  key.writing = wait.writing();
  add(ReasonOf(sample), sample.blocked_ns(), 1);

  // Two samples in a row vouch for the time between them.
  Interval& latest = latest_[sample.tid()];
  const int64_t weight_ns = sample.cpu_ns() + sample.blocked_ns() + sample.run_queue_ns();
  const int64_t reach_ns = std::min(weight_ns, 10 * kMillisecond) * 3 / 2;
  if (time_ns > latest.end_ns && time_ns - latest.end_ns <= reach_ns) {
    intervals.push_back({sample.tid(), latest.path, path, latest.series_mask & sample.series_mask(),
                         latest.end_ns, time_ns});
  }
  latest = {sample.tid(), path, path, sample.series_mask(), time_ns, end_ns};
  if (end_ns > time_ns) intervals.push_back(latest);
  while (intervals.size() > kMaxIntervals) intervals.pop_front();
}

}  // namespace stepscope
