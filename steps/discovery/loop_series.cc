#include "steps/discovery/loop_series.h"

#include <algorithm>

namespace stepscope {
namespace {

// Passes from before a counter was found get their numbers by counting back. No count is below
// zero, so an uncounted stretch before pass 1 is pass 0, and one before pass 0 is nothing.
void NumberEarlierPasses(std::vector<StepMark>& marks, size_t first, int64_t stride,
                         bool spans_runs) {
  std::optional<int64_t> number;
  std::optional<int64_t> outer;
  for (size_t i = marks.size(); i-- > first;) {
    StepMark& mark = marks[i];
    if (mark.kind == StepMark::Kind::kUncounted && stride == 1) {
      if (number == 0 && mark.may_be_empty) mark.kind = StepMark::Kind::kDiscard;
      if (number == 1 && !mark.may_be_empty) {
        marks.erase(marks.begin() + static_cast<std::ptrdiff_t>(i));
        continue;
      }
    }
    if (mark.kind != StepMark::Kind::kArrival) {
      if (mark.kind != StepMark::Kind::kEnd || !spans_runs) number.reset();
      outer.reset();
      continue;
    }
    if (!mark.job_index && number && (*number - stride >= 0 || !spans_runs))
      mark.job_index = *number - stride;
    if (!mark.outer_index) mark.outer_index = outer;
    number = mark.job_index;
    outer = mark.outer_index;
  }
}

}  // namespace

LoopSeries::Cutter& LoopSeries::AddCutter(const ThreadId& thread, const Moment& start,
                                          bool is_outside) {
  Cutter& cutter =
      cutters_.insert_or_assign(thread.tid, Cutter{thread, {start, is_outside}}).first->second;
  cutter.passes.set_drops_empty_passes(!is_pinned_);
  return cutter;
}

void LoopSeries::CutHistory(const ThreadLoops& thread, int64_t from_ns, LateMarks* late) {
  const LoopTally* tally = thread.Find(site_);
  if (tally == nullptr) return;
  const std::deque<HistoryEntry>& entries = thread.history().entries();
  const std::optional<Moment> start = thread.start();
  PassCutter& cutter =
      AddCutter(thread.id(), start.value_or(entries.front().seen.from), start.has_value()).passes;
  const size_t first = late->marks.size();
  cutter.set_backdating(true);
  for (const HistoryEntry& entry : entries) {
    cutter.Add(entry, tally->signs(), [&](StepMark mark) {
      if (mark.at.time_ns >= from_ns) late->marks.push_back(Complete(std::move(mark), thread.id()));
    });
  }
  cutter.set_backdating(false);
  NumberEarlierPasses(late->marks, first, cutter.stride(), !tally->signs().has_counter);
}

void LoopSeries::Add(const ThreadLoops& thread, const HistoryEntry& entry) {
  const LoopTally* tally = thread.Find(site_);
  if (tally == nullptr) return;
  auto cutter = cutters_.find(thread.id().tid);
  if (cutter == cutters_.end()) {
    const std::deque<HistoryEntry>& entries = thread.history().entries();
    const std::optional<Moment> start = thread.start();
    if (entries.size() == 1) {
      AddCutter(thread.id(), start.value_or(entry.seen.from), start.has_value());
    } else {
      const HistoryEntry& before = entries.end()[-2];
      AddCutter(thread.id(), before.seen.to,
                Whereabouts::Of(before, site_, /*anchor=*/0).state == Whereabouts::State::kOutside);
    }
    cutter = cutters_.find(thread.id().tid);
  }
  cutter->second.passes.Add(entry, tally->signs(), [&](StepMark mark) {
    output_(Complete(std::move(mark), thread.id()));
  });
}

void LoopSeries::Leave(const ThreadLoops& thread, const Moment& noticed) {
  const LoopTally* tally = thread.Find(site_);
  const auto cutter = cutters_.find(thread.id().tid);
  if (tally == nullptr || cutter == cutters_.end()) return;
  cutter->second.passes.Leave(noticed, tally->signs(), [&](StepMark mark) {
    output_(Complete(std::move(mark), thread.id()));
  });
}

void LoopSeries::End() {
  for (const auto& [tid, cutter] : std::exchange(cutters_, {})) {
    if (!cutter.passes.in_pass()) continue;
    output_(Complete({.at = cutter.passes.previous(), .kind = StepMark::Kind::kDiscard},
                     cutter.thread));
  }
}

bool LoopSeries::in_pass() const {
  return std::ranges::any_of(cutters_,
                             [](const auto& entry) { return entry.second.passes.in_pass(); });
}

StepMark LoopSeries::Complete(StepMark mark, const ThreadId& thread) {
  mark.thread = thread;
  mark.series = series_;
  marked_ns_ = std::max(marked_ns_, mark.at.time_ns);
  if (mark.kind == StepMark::Kind::kArrival) ++(mark.sampled ? sampled_count_ : exact_count_);
  return mark;
}

}  // namespace stepscope
