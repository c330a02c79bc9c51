#include "analysis/step_stream.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "profile/explanation.h"
#include "profile/quantiles.h"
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
// A warm-up is over after this many steps in a row that are within this share of the later level.
constexpr size_t kSettledSteps = 3;
constexpr double kSettledShare = 0.1;
constexpr size_t kLatestExtras = 16;
constexpr size_t kMaxChosenKept = 64;
constexpr size_t kMaxGroups = 32;
constexpr size_t kMaxGaps = 64;
constexpr size_t kMaxThreads = 256;
constexpr size_t kMaxBlocks = 48;
constexpr size_t kMaxUsesOfABlock = 64;
constexpr size_t kMaxUsesOfAGroup = 256;

// With fewer samples, one of several functions can have them all by chance.
constexpr uint64_t kSamplesOfASoleCause = 5;

std::string GroupFor(const std::string& signature, const std::string& sole_cause, double extra_ns,
                     const StepTotals& totals) {
  std::string key = signature;
  for (int other = 2;; key = absl::StrCat(signature, "#", other++)) {
    const auto group = totals.groups.find(key);
    if (group == totals.groups.end()) return key;
    const std::string& known = group->second.sole_cause;
    const double mean_ns = group->second.extra_ns();
    if ((known.empty() || sole_cause.empty() || known == sole_cause) &&
        extra_ns <= kWidestExtraRatio * mean_ns && mean_ns <= kWidestExtraRatio * extra_ns)
      return key;
  }
}

}  // namespace

void StepBlock::Append(const StepBlock& later) {
  last = later.last;
  error.Append(later.error);
  step_count += later.step_count;
  usual.Add(later.usual);
  if (usual.entries().size() > 2 * kMaxUsesOfABlock) usual.ShrinkTo(kMaxUsesOfABlock);
  resident_bytes = later.resident_bytes;
  page_faults += later.page_faults;
  speed.Add(later.speed);
}

void StepStream::Add(const v1::Step& step, uint64_t segment, StepBreakdown breakdown,
                     size_t started_processes, bool is_chosen) {
  const bool overlaps = are_requests_ || TrackOf(step).track != 0;
  const int32_t worker = overlaps ? step.pid() : step.tid();
  if (ordinals_.size() >= kMaxThreads && !ordinals_.contains(worker)) ordinals_.clear();
  uint64_t ordinal = ordinals_[worker]++;
  // Such steps end in another order than they begin in, which one process's indexes show.
  if (overlaps && ordinals_.size() == 1) ordinal = step.index();
  double own_ns = 0;
  for (const auto& [use, entry] : breakdown.time.entries())
    own_ns += use.lacks_cpu() ? 0 : entry.ns;
  const bool joins_previous = !records_.empty() && records_.back().tid == step.tid() &&
                              last_end_ns_ == step.start_unix_ns();
  last_end_ns_ = step.start_unix_ns() + step.wall_ns();
  records_.push_back({.number = NumberOf(step),
                      .segment = segment,
                      .ordinal = ordinal,
                      .worker = worker,
                      .tid = step.tid(),
                      .joins_previous = joins_previous,
                      .is_chosen = is_chosen,
                      .wall_ns = static_cast<double>(step.wall_ns()),
                      .job_cpu_ns = static_cast<double>(step.cpu_ns() + step.other_cpu_ns()),
                      .own_ns = own_ns,
                      .error_ns = static_cast<double>(step.boundary_error_ns()),
                      .sample_count = step.sample_count(),
                      .started_processes = started_processes,
                      .page_faults = step.page_faults(),
                      .resident_bytes = step.resident_bytes(),
                      .breakdown = std::move(breakdown)});
  if (step_count_++ > 0) longest_ns_ = std::max(longest_ns_, step.wall_ns());
  if (records_.size() < folded_ + kFoldedAtOnce + kNeighbours) return;
  Fold(folded_ + kFoldedAtOnce, totals_);
  records_.erase(records_.begin(), records_.end() - 2 * kNeighbours);
  folded_ = kNeighbours;
}

StepTotals StepStream::Totals() const {
  StepTotals totals = totals_;
  Fold(records_.size(), totals);
  totals.all.FillUnsampled(totals.usual);
  totals.steady.time.FillUnsampled(totals.usual);
  totals.usual_unchosen.FillUnsampled(totals.usual);
  if (totals.chosen.step_count() > 1) totals.chosen.FillUnsampled(totals.usual);
  totals.usual.FillUnsampled(totals.usual);
  for (StepBlock& block : totals.blocks) block.usual.FillUnsampled(block.usual);
  return totals;
}

int64_t StepStream::median_ns() const {
  std::vector<double> walls;
  walls.reserve(records_.size());
  for (const Record& record : records_) walls.push_back(record.wall_ns);
  return std::llround(Median(std::move(walls)));
}

std::vector<double> StepStream::LevelsUpTo(size_t last) const {
  // The steps after one step are those before a later one.
  std::vector<std::optional<double>> of_whole_side(records_.size());
  const auto level = [&](size_t begin, size_t end) {
    end = std::min(end, records_.size());
    const bool is_whole = end == begin + kNeighbours;
    if (const std::optional<double> known = is_whole ? of_whole_side[begin] : std::nullopt)
      return *known;
    std::vector<double> times;
    times.reserve(kNeighbours);
    for (size_t i = begin; i < end; ++i) times.push_back(records_[i].own_ns);
    const double found = Quantile(std::move(times), kLevelQuantile);
    if (is_whole) of_whole_side[begin] = found;
    return found;
  };
  std::vector<double> levels(last);
  for (size_t at = folded_; at < last; ++at) {
    // Near an end, that side is the first or last few steps.
    const size_t before_end = std::max(at, kFewestNeighbours);
    const size_t after_begin =
        std::min(at + 1, records_.size() - std::min(records_.size(), kFewestNeighbours));
    levels[at] = std::max(level(before_end - std::min(before_end, kNeighbours), before_end),
                          level(after_begin, after_begin + kNeighbours));
  }
  return levels;
}

size_t StepStream::WarmUpCount(size_t end, double spread_ns) const {
  std::vector<double> later;
  for (size_t i = end / 2; i < end; ++i) later.push_back(records_[i].own_ns);
  const double level_ns = Median(std::move(later));
  const double settled_ns = level_ns + std::max(kSettledShare * level_ns, kSlowSpreads * spread_ns);
  // The first step always counts as warm-up, and at most a quarter of them do.
  size_t count = end > 1 ? 1 : 0;
  for (size_t i = count; i < std::min(count + kSettledSteps, end / 4); ++i) {
    // A job in which every other step is slow never settles, so only a run of slow ones counts.
    if (records_[i].own_ns > settled_ns && (i == count || records_[i + 1].own_ns > settled_ns))
      count = i + 1;
  }
  return count;
}

void StepStream::Fold(size_t end, StepTotals& totals) const {
  const std::vector<double> levels = LevelsUpTo(end);
  std::vector<double> deviations;
  for (size_t i = folded_; i < end; ++i)
    deviations.push_back(std::abs(records_[i].own_ns - levels[i]));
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
  TimeBreakdown usual;
  for (size_t i = folded_; i < end; ++i) {
    if (!is_slow(i, records_[i].own_ns)) usual.Add(records_[i].breakdown.time);
  }
  totals.usual.Add(usual);
  usual = usual.WithoutQueueing();
  usual.FillUnsampled(usual);
  usual.ShrinkTo(kMaxUsesOfAGroup / 2);
  const double usual_ns = usual.mean_ns();
  if (totals.step_count == 0) totals.warm_up_count = WarmUpCount(end, spread);
  for (size_t i = folded_; i < end; ++i) {
    const Record& record = records_[i];
    const bool is_usual = !is_slow(i, record.own_ns);
    const bool is_steady = totals.step_count >= totals.warm_up_count;
    const auto usual_here = [&] {
      TimeBreakdown here;
      if (usual_ns > 0) here.Add(usual, 1 / usual.step_count(), levels[i] / usual_ns);
      return here;
    };
    FoldForReaders(record, is_usual, usual_here, totals);
    if (!is_usual && usual_ns > 0) {
      FoldSlow(record, usual_here(), is_steady, totals);
    } else if (is_slow(i, levels[i] + record.wall_ns - record.own_ns)) {
      if (totals.queued_count++ < StepTotals::kMaxIndexes)
        totals.queued_steps.push_back(record.number);
    }
    if (is_usual && i > 0 && is_usual_beside(i, i - 1)) {
      totals.jitter_squares += std::pow(record.own_ns - records_[i - 1].own_ns, 2);
      ++totals.jitter_count;
    }
    ++totals.step_count;
    totals.all.Add(record.breakdown.time);
    totals.device_waits += record.breakdown.device_waits;
    const bool is_inner =
        i > 0 && record.joins_previous && i + 1 < records_.size() && records_[i + 1].joins_previous;
    if (is_steady) FoldSteady(record, is_usual, is_inner, totals.steady);
    FoldIntoBlock(record, is_usual && record.ordinal > 0,
                  is_inner && is_usual_beside(i, i - 1) && is_usual_beside(i, i + 1), totals);
  }
}

void StepStream::FoldForReaders(const Record& record, bool is_usual,
                                absl::FunctionRef<TimeBreakdown()> usual, StepTotals& totals) {
  const auto compared = [&] {
    return ComparedStep{record.number.index(), record.wall_ns, record.error_ns,
                        record.breakdown.time, usual()};
  };
  std::vector<ComparedStep>& slowest = totals.slowest;
  const auto place = std::ranges::lower_bound(slowest, record.wall_ns, std::greater_equal(),
                                              &ComparedStep::wall_ns);
  if (std::cmp_less(place - slowest.begin(), StepTotals::kSlowestKept)) {
    slowest.insert(place, compared());
    slowest.resize(std::min(slowest.size(), StepTotals::kSlowestKept));
  }
  if (record.is_chosen) {
    totals.chosen.Add(record.breakdown.time);
    if (totals.first_chosen.size() < kMaxChosenKept) totals.first_chosen.push_back(compared());
  } else if (is_usual) {
    totals.usual_unchosen.Add(record.breakdown.time);
  }
}

void StepStream::FoldSteady(const Record& record, bool is_usual, bool is_inner,
                            SteadySteps& steady) {
  const int64_t start_ns = record.number.start_unix_ns();
  if (steady.time.step_count() == 0) steady.start_ns = start_ns;
  steady.end_ns = start_ns + std::llround(record.wall_ns);
  steady.time.Add(record.breakdown.time);
  steady.error.Add(record.error_ns, is_inner);
  steady.job_cpu_ns += record.job_cpu_ns;
  steady.speed.Add(record.breakdown.speed);
  if (is_usual) steady.usual_noise.Add(record.own_ns);
}

void StepStream::FoldSlow(const Record& record, const TimeBreakdown& usual, bool is_steady,
                          StepTotals& totals) const {
  const double extra_ns = record.own_ns - usual.mean_ns();
  if (record.ordinal == 0 && extra_ns < kWarmUpNs) return;
  const TimeBreakdown slow = record.breakdown.time.WithoutQueueing();
  const Explanation explanation = Explain(slow, usual, *paths_);
  const std::string signature = SignatureOf(explanation, *paths_);
  const bool is_well_seen =
      !IsWork(explanation.own.reason) || record.sample_count >= kSamplesOfASoleCause;
  const std::string sole_cause = is_well_seen ? SoleCauseOf(explanation, *paths_) : "";
  const std::string key = GroupFor(signature, sole_cause, extra_ns, totals);
  if (totals.groups.size() >= kMaxGroups && !totals.groups.contains(key)) {
    totals.groups.erase(std::ranges::min_element(
        totals.groups, {}, [](const auto& entry) { return entry.second.total_ns(); }));
  }
  SlowGroup& group = totals.groups[key];
  const int64_t start_ns = record.number.start_unix_ns();
  if (group.steps.empty()) {
    group.signature = signature;
  } else if (group.segment != record.segment) {
    group.last_ordinals.clear();
  } else {
    const auto interval = static_cast<double>(start_ns - group.last_start_ns);
    ++group.interval_count;
    group.interval_sum += interval;
    group.interval_squares += interval * interval;
  }
  if (group.sole_cause.empty()) group.sole_cause = sole_cause;
  group.segment = record.segment;
  group.last_start_ns = start_ns;
  group.slow.Add(slow);
  group.usual.Add(usual);
  for (TimeBreakdown* time : {&group.slow, &group.usual}) {
    if (time->entries().size() > kMaxUsesOfAGroup) time->ShrinkTo(kMaxUsesOfAGroup / 2);
  }
  if (group.steps.size() < StepTotals::kMaxIndexes)
    group.steps.push_back({record.number, totals.step_count, extra_ns});
  group.latest_extras_ns.push_back(extra_ns);
  if (group.latest_extras_ns.size() > kLatestExtras) group.latest_extras_ns.pop_front();
  if (is_steady) {
    ++group.steady_count;
    group.steady_sum += extra_ns;
    group.steady_squares += extra_ns * extra_ns;
  }
  group.sample_count += record.sample_count;
  group.started_processes += record.started_processes;
  if (group.last_ordinals.size() >= kMaxThreads) group.last_ordinals.clear();
  const auto [last, is_first] = group.last_ordinals.try_emplace(record.worker, record.ordinal);
  const uint64_t gap = record.ordinal - std::exchange(last->second, record.ordinal);
  // Zero stands for all the gaps that there is no room for.
  if (!is_first) ++group.gaps[group.gaps.size() < kMaxGaps || group.gaps.contains(gap) ? gap : 0];
}

void StepStream::FoldIntoBlock(const Record& record, bool is_usual, bool is_inner,
                               StepTotals& totals) {
  std::vector<StepBlock>& blocks = totals.blocks;
  if (blocks.size() == kMaxBlocks && blocks.back().step_count == totals.block_steps) {
    for (size_t i = 0; i < kMaxBlocks / 2; ++i) {
      blocks[2 * i].Append(blocks[2 * i + 1]);
      if (i > 0) blocks[i] = std::move(blocks[2 * i]);
    }
    blocks.resize(kMaxBlocks / 2);
    totals.block_steps *= 2;
  }
  if (blocks.empty() || blocks.back().step_count == totals.block_steps)
    blocks.push_back({.first = record.number});
  if (is_usual) blocks.back().error.Add(record.error_ns, is_inner);
  blocks.back().Append(
      {.last = record.number,
       .step_count = 1,
       .usual = is_usual ? record.breakdown.time.WithoutQueueing() : TimeBreakdown(),
       .resident_bytes = record.resident_bytes,
       .page_faults = record.page_faults,
       .speed = is_usual ? record.breakdown.speed : CpuSpeed()});
}

}  // namespace stepscope
