#include "steps/discovery/loop_series.h"

#include <algorithm>

#include "steps/discovery/first_passes.h"

namespace stepscope {

LoopSeries::Cutter& LoopSeries::AddCutter(const ThreadId& thread, const Moment& start,
                                          bool is_outside) {
  Cutter& cutter =
      cutters_.insert_or_assign(thread.tid, Cutter{thread, {start, is_outside}}).first->second;
  cutter.passes.set_drops_empty_passes(!is_pinned_);
  return cutter;
}

PassSigns LoopSeries::SignsOf(const LoopTally& tally) {
  PassSigns signs = tally.signs();
  if (signs.period_ns != 0) period_ns_ = signs.period_ns;
  if (!signs.has_counter && !is_pinned_) signs.period_ns = period_ns_;
  return signs;
}

void LoopSeries::CutHistory(const ThreadLoops& thread, int64_t from_ns, LateMarks* late) {
  const LoopTally* tally = thread.Find(site_);
  if (tally == nullptr) return;
  const std::deque<HistoryEntry>& entries = thread.history().entries();
  const std::optional<Moment> start = thread.start();
  PassCutter& cutter =
      AddCutter(thread.id(), start.value_or(entries.front().seen.from), start.has_value()).passes;
  const PassSigns signs = SignsOf(*tally);
  std::vector<StepMark> marks;
  cutter.set_backdating(true);
  for (const HistoryEntry& entry : entries)
    cutter.Add(entry, signs, [&](StepMark mark) { marks.push_back(std::move(mark)); });
  cutter.set_backdating(false);
  const std::optional<int64_t> first_number = cutter.first_number();
  if (first_number) DoubtFirstPasses(marks, *first_number, cutter.stride());
  NumberEarlierPasses(marks, cutter.stride(), !signs.has_counter);
  if (first_number) CountFirstPasses(marks, *first_number, cutter.stride(), signs.period_ns);
  for (StepMark& mark : marks) {
    if (mark.at.time_ns >= from_ns) late->marks.push_back(Complete(std::move(mark), thread.id()));
  }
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
  cutter->second.passes.Add(entry, SignsOf(*tally), [&](StepMark mark) {
    output_(Complete(std::move(mark), thread.id()));
  });
}

void LoopSeries::Leave(const ThreadLoops& thread, const Moment& noticed) {
  const LoopTally* tally = thread.Find(site_);
  const auto cutter = cutters_.find(thread.id().tid);
  if (tally == nullptr || cutter == cutters_.end()) return;
  cutter->second.passes.Leave(noticed, SignsOf(*tally), [&](StepMark mark) {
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
