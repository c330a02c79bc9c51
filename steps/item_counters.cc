#include "steps/item_counters.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "steps/native/native_steps.h"
#include "steps/python/python_steps.h"

namespace stepscope {
namespace {

constexpr int64_t kReportNs = 250 * kMillisecond;
// 5,000 a second, which costs the job about 3% of a core.
constexpr uint64_t kMostHitsInAReport = 1250;
// A few items pass while a new worker's watchpoint is being set. Many do where a function is
// pickled by value, which gives it new code for each task.
constexpr uint64_t kFewestMisses = 5;
constexpr uint64_t kHitsForAMiss = 10;

}  // namespace

bool ItemCounters::Counter::misses_items() const {
  return misses >= kFewestMisses && misses * kHitsForAMiss > hits;
}

void ItemCounters::Add(ItemCounter wanted) {
  Counter& counter = counters_.emplace_back(Counter{std::move(wanted)});
  StepSpec& place = counter.about.place;

  place.is_loop = true;
  ObserverContext own = context_;
  own.output = &counter.marks;
  counter.source = counter.about.is_python
                       ? MakePythonSteps({place}, own, /*loops=*/nullptr, /*tracks=*/nullptr)
                       : MakeNativeSteps({place}, own, /*loops=*/nullptr);
  const Moment now{.time_ns = MonotonicNow()};
  for (const TargetProcess* process : processes_ | std::views::values) {
    for (const int32_t tid : process->thread_slots | std::views::keys)
      counter.source->OnThreadStart(*process, {.tid = tid, .at = now, .found_at_attach = true});
    counter.source->OnCodeChange(*process, CodeChange::kFoundAtAttach, now.time_ns, {});
  }
}

void ItemCounters::OnThreadStart(const TargetProcess& process, const NewThread& thread) {
  processes_[process.pid] = &process;
  for (Counter& counter : counters_) counter.source->OnThreadStart(process, thread);
}

void ItemCounters::OnThreadEnd(const TargetProcess& process, const ThreadEnd& end) {
  for (Counter& counter : counters_) counter.source->OnThreadEnd(process, end);
  if (process.thread_slots.empty()) processes_.erase(process.pid);
}

void ItemCounters::OnExec(const TargetProcess& process, int32_t tid, const Moment& at) {
  for (Counter& counter : counters_) counter.source->OnExec(process, tid, at);
}

void ItemCounters::OnCodeChange(const TargetProcess& process, CodeChange change, int64_t time_ns,
                                std::span<const ModulePtr> expected) {
  for (Counter& counter : counters_)
    counter.source->OnCodeChange(process, change, time_ns, expected);
}

uint32_t ItemCounters::OnProbe(const TargetProcess& process, const probe_record& record) {
  for (Counter& counter : counters_) counter.source->OnProbe(process, record);
  return 0;
}

uint32_t ItemCounters::OnWatch(const TargetProcess& process, std::span<const uint8_t> record) {
  for (Counter& counter : counters_) counter.source->OnWatch(process, record);
  return 0;
}

// A Python source finds its code on stacks.
void ItemCounters::OnStack(const TargetProcess& process, int32_t tid,
                           const StackObservation& seen) {
  for (Counter& counter : counters_) {
    if (counter.about.is_python) counter.source->OnStack(process, tid, seen);
  }
}

bool ItemCounters::HasTrapAt(const TargetProcess& process, uint64_t address) const {
  return std::ranges::any_of(counters_, [&](const Counter& counter) {
    return counter.source->HasTrapAt(process, address);
  });
}

int64_t ItemCounters::OnIdle(int64_t now_ns) {
  const bool is_due = now_ns - reported_ns_ >= kReportNs;
  const uint64_t most =
      kMostHitsInAReport * std::clamp<int64_t>((now_ns - reported_ns_) / kReportNs, 1, 8);
  if (is_due) reported_ns_ = now_ns;
  int64_t next_ns = INT64_MAX;
  std::erase_if(counters_, [&](Counter& counter) {
    next_ns = std::min(next_ns, counter.source->OnIdle(now_ns));
    TakeMarks(counter);
    const bool is_runaway = counter.recent > most;
    const bool stops = is_runaway || counter.is_paused || counter.misses_items();
    if (is_due || stops) Report(counter, stops);
    if (!stops) return false;
    counter.source->Finish();
    context_.output->Add(Notice{.code = is_runaway               ? Notice::Code::kItemsTooFast
                                        : counter.misses_items() ? Notice::Code::kItemsOfRemadeCode
                                                                 : Notice::Code::kItemsTooCostly,
                                .subject = counter.about.place.text});
    return true;
  });
  return next_ns;
}

void ItemCounters::Finish() {
  for (Counter& counter : counters_) {
    counter.source->Finish();
    TakeMarks(counter);
    Report(counter, /*stopped=*/false);
  }
  counters_.clear();
}

void ItemCounters::TakeMarks(Counter& counter) {
  for (const Event& event : counter.marks.TakePlain()) {
    counter.is_paused |= std::holds_alternative<WatchPause>(event);
    const auto* mark = std::get_if<StepMark>(&event);
    if (mark == nullptr || mark->kind != StepMark::Kind::kArrival) continue;
    if (mark->sampled) {
      counter.misses += counter.hits > 0 ? 1 : 0;
      continue;
    }
    ++counter.hits;
    ItemCount& items = counter.by_thread[mark->thread.tid];
    if (items.count++ == 0) items.first_ns = mark->at.time_ns;
    items.last_ns = mark->at.time_ns;
    ++counter.recent;
    counter.latest = {.tid = mark->thread.tid, .first_ns = items.last_ns, .last_ns = items.last_ns};
  }
}

void ItemCounters::Report(Counter& counter, bool stopped) {
  if (stopped && counter.latest)
    counter.by_thread.try_emplace(counter.latest->tid, *counter.latest);
  for (auto& [tid, items] : std::exchange(counter.by_thread, {})) {
    items.counter = counter.about.name;
    items.tid = tid;
    items.stopped = stopped;
    items.missed_items = counter.misses_items();
    context_.output->Add(std::move(items));
  }
  counter.recent = 0;
}

}  // namespace stepscope
