#include "analysis/step_stream.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "analysis/blame.h"
#include "base/clock.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr size_t kNeighbours = 24;
constexpr size_t kFewestNeighbours = 8;
constexpr size_t kFoldedAtOnce = 256;
// Under the median, so that every second step can be slow.
constexpr double kLevelQuantile = 0.4;
constexpr double kSlowShare = 0.2;
constexpr double kSlowSpreads = 6;
constexpr double kSmallestExtraNs = kMillisecond;
constexpr double kWarmUpNs = kSecond;
// Slow steps in the same code are told apart beyond this ratio of their extra times. Otherwise a
// loader's jitter of 5 ms would be listed with its stalls of 400 ms, as if it were as slow.
constexpr double kWidestExtraRatio = 6;
constexpr size_t kMaxGroups = 32;
constexpr size_t kMaxGaps = 64;
constexpr size_t kMaxThreads = 256;
constexpr size_t kMaxStretches = 48;
constexpr size_t kMaxSlicesOfAStretch = 64;
constexpr size_t kMaxSlicesOfAGroup = 256;

std::string GroupFor(const std::string& signature, double extra_ns, const StepTotals& totals) {
  std::string key = signature;
  for (int other = 2;; key = absl::StrCat(signature, "#", other++)) {
    const auto group = totals.groups.find(key);
    if (group == totals.groups.end()) return key;
    const double mean_ns = group->second.slow.mean_ns() - group->second.usual.mean_ns();
    if (extra_ns <= kWidestExtraRatio * mean_ns && mean_ns <= kWidestExtraRatio * extra_ns)
      return key;
  }
}

double Quantile(std::vector<double> values, double quantile) {
  if (values.empty()) return 0;
  const auto at =
      values.begin() + static_cast<ptrdiff_t>(quantile * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

}  // namespace

void Stretch::Append(const Stretch& later) {
  last = later.last;
  error.Add(later.error);
  step_count += later.step_count;
  usual.Add(later.usual);
  if (usual.entries().size() > 2 * kMaxSlicesOfAStretch) usual.ShrinkTo(kMaxSlicesOfAStretch);
  resident_bytes = later.resident_bytes;
  page_faults += later.page_faults;
}

void StepStream::Add(const v1::Step& step, uint64_t segment, SlicedStep sliced,
                     size_t started_processes) {
  if (ordinals_.size() >= kMaxThreads && !ordinals_.contains(step.tid())) ordinals_.clear();
  double own_ns = 0;
  for (const auto& [slice, entry] : sliced.mix.entries())
    own_ns += slice.lacks_cpu() ? 0 : entry.ns;
  const bool joins_previous = !records_.empty() && records_.back().tid == step.tid() &&
                              last_end_ns_ == step.start_unix_ns();
  last_end_ns_ = step.start_unix_ns() + step.wall_ns();
  records_.push_back({.number = NumberOf(step),
                      .segment = segment,
                      .ordinal = ordinals_[step.tid()]++,
                      .tid = step.tid(),
                      .joins_previous = joins_previous,
                      .wall_ns = static_cast<double>(step.wall_ns()),
                      .own_ns = own_ns,
                      .error_ns = static_cast<double>(step.boundary_error_ns()),
                      .sample_count = step.sample_count(),
                      .started_processes = started_processes,
                      .page_faults = step.page_faults(),
                      .resident_bytes = step.resident_bytes(),
                      .sliced = std::move(sliced)});
  if (step_count_++ > 0) longest_ns_ = std::max(longest_ns_, step.wall_ns());
  if (records_.size() < folded_ + kFoldedAtOnce + kNeighbours) return;
  Fold(folded_ + kFoldedAtOnce, totals_);
  records_.erase(records_.begin(), records_.end() - 2 * kNeighbours);
  folded_ = kNeighbours;
}

StepTotals StepStream::Totals() const {
  StepTotals totals = totals_;
  Fold(records_.size(), totals);
  return totals;
}

int64_t StepStream::median_ns() const {
  std::vector<double> walls;
  walls.reserve(records_.size());
  for (const Record& record : records_) walls.push_back(record.wall_ns);
  return std::llround(Quantile(std::move(walls), 0.5));
}

double StepStream::LevelAt(size_t at) const {
  const auto level = [this](size_t begin, size_t end) {
    std::vector<double> times;
    for (size_t i = begin; i < std::min(end, records_.size()); ++i)
      times.push_back(records_[i].own_ns);
    return Quantile(std::move(times), kLevelQuantile);
  };
  // Near an end, that side is the first or last few steps.
  const size_t before_end = std::max(at, kFewestNeighbours);
  const size_t after_begin =
      std::min(at + 1, records_.size() - std::min(records_.size(), kFewestNeighbours));
  return std::max(level(before_end - std::min(before_end, kNeighbours), before_end),
                  level(after_begin, after_begin + kNeighbours));
}

void StepStream::Fold(size_t end, StepTotals& totals) const {
  std::vector<double> levels(end);
  std::vector<double> deviations;
  for (size_t i = folded_; i < end; ++i) {
    levels[i] = LevelAt(i);
    deviations.push_back(std::abs(records_[i].own_ns - levels[i]));
  }
  const double spread = Quantile(std::move(deviations), kLevelQuantile);
  const auto is_slow = [&](size_t i, double ns) {
    // The spread already holds the scatter that sampled boundaries cause.
    return ns - levels[i] >
           std::max(std::max(kSlowShare * levels[i], kSmallestExtraNs) + records_[i].error_ns,
                    std::min(kSlowSpreads * spread, levels[i]));
  };
  // A neighbour outside this round is taken for usual if it is no slower than this step allows.
  const auto is_usual_beside = [&](size_t i, size_t neighbour) {
    return !is_slow(neighbour >= folded_ && neighbour < end ? neighbour : i,
                    records_[neighbour].own_ns);
  };
  Mix usual;
  for (size_t i = folded_; i < end; ++i) {
    if (!is_slow(i, records_[i].own_ns)) usual.Add(records_[i].sliced.mix);
  }
  totals.usual.Add(usual);
  usual = usual.WithoutQueueing();
  usual.ShrinkTo(kMaxSlicesOfAGroup / 2);
  const double usual_ns = usual.mean_ns();
  for (size_t i = folded_; i < end; ++i) {
    const Record& record = records_[i];
    const bool is_usual = !is_slow(i, record.own_ns);
    if (!is_usual && usual_ns > 0) {
      Mix here;
      here.Add(usual, 1 / usual.step_count(), levels[i] / usual_ns);
      FoldSlow(record, here, totals);
    } else if (is_slow(i, levels[i] + record.wall_ns - record.own_ns)) {
      if (totals.queued_count++ < StepTotals::kMaxIndexes)
        totals.queued_steps.push_back(record.number);
    }
    ++totals.step_count;
    totals.all.Add(record.sliced.mix);
    totals.device_waits += record.sliced.device_waits;
    const bool is_inner =
        i > 0 && record.joins_previous && i + 1 < records_.size() && records_[i + 1].joins_previous;
    totals.error.Add(record.error_ns, is_inner);
    FoldIntoStretch(record, is_usual && record.ordinal > 0,
                    is_inner && is_usual_beside(i, i - 1) && is_usual_beside(i, i + 1), totals);
  }
}

void StepStream::FoldSlow(const Record& record, const Mix& usual, StepTotals& totals) const {
  const double extra_ns = record.own_ns - usual.mean_ns();
  if (record.ordinal == 0 && extra_ns < kWarmUpNs) return;
  const Mix slow = record.sliced.mix.WithoutQueueing();
  const Blame blame = Compare(slow, usual, *paths_);
  const std::string signature = GroupFor(SignatureOf(blame, *paths_), extra_ns, totals);
  if (totals.groups.size() >= kMaxGroups && !totals.groups.contains(signature)) {
    totals.groups.erase(std::ranges::min_element(totals.groups, {}, [](const auto& entry) {
      const SlowGroup& group = entry.second;
      return group.slow.step_count() * (group.slow.mean_ns() - group.usual.mean_ns());
    }));
  }
  SlowGroup& group = totals.groups[signature];
  const int64_t start_ns = record.number.start_unix_ns();
  if (group.steps.empty()) {
    group.first_position = totals.step_count;
  } else if (group.segment != record.segment) {
    group.last_ordinals.clear();
  } else {
    const auto interval = static_cast<double>(start_ns - group.last_start_ns);
    ++group.interval_count;
    group.interval_sum += interval;
    group.interval_squares += interval * interval;
  }
  group.segment = record.segment;
  group.last_start_ns = start_ns;
  group.slow.Add(slow);
  group.usual.Add(usual);
  for (Mix* mix : {&group.slow, &group.usual}) {
    if (mix->entries().size() > kMaxSlicesOfAGroup) mix->ShrinkTo(kMaxSlicesOfAGroup / 2);
  }
  if (group.steps.size() < StepTotals::kMaxIndexes) group.steps.push_back(record.number);
  group.sample_count += record.sample_count;
  group.started_processes += record.started_processes;
  if (group.last_ordinals.size() >= kMaxThreads) group.last_ordinals.clear();
  const auto [last, is_first] = group.last_ordinals.try_emplace(record.tid, record.ordinal);
  const uint64_t gap = record.ordinal - std::exchange(last->second, record.ordinal);
  // Zero stands for all the gaps that there is no room for.
  if (!is_first) ++group.gaps[group.gaps.size() < kMaxGaps || group.gaps.contains(gap) ? gap : 0];
}

void StepStream::FoldIntoStretch(const Record& record, bool is_usual, bool is_inner,
                                 StepTotals& totals) {
  std::vector<Stretch>& stretches = totals.stretches;
  if (stretches.size() == kMaxStretches && stretches.back().step_count == totals.stretch_steps) {
    for (size_t i = 0; i < kMaxStretches / 2; ++i) {
      stretches[2 * i].Append(stretches[2 * i + 1]);
      if (i > 0) stretches[i] = std::move(stretches[2 * i]);
    }
    stretches.resize(kMaxStretches / 2);
    totals.stretch_steps *= 2;
  }
  if (stretches.empty() || stretches.back().step_count == totals.stretch_steps)
    stretches.push_back({.first = record.number});
  if (is_usual) stretches.back().error.Add(record.error_ns, is_inner);
  stretches.back().Append({.last = record.number,
                           .step_count = 1,
                           .usual = is_usual ? record.sliced.mix.WithoutQueueing() : Mix(),
                           .resident_bytes = record.resident_bytes,
                           .page_faults = record.page_faults});
}

}  // namespace stepscope
