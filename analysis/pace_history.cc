#include "analysis/pace_history.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "profile/quantiles.h"
#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr size_t kHeldSteps = 2 * PaceHistory::kShortestStretch - 1;
constexpr size_t kMaxStretches = 8;
constexpr size_t kMaxUsesOfAStretch = 128;
// Just under the share of a step for which a rank is blamed.
constexpr double kNewPaceShare = 0.1;
constexpr double kSmallestNewPaceNs = kMillisecond;
// One such step would outweigh the others of a short stretch. The findings on slow steps have it.
constexpr double kSpikeFactor = 2;

// Wall time is counted, while waits are told from sleep by samples, so those weigh half.
double LevelDistance(const StepLevel& one, const StepLevel& other) {
  return std::max(std::abs(one.wall_ns - other.wall_ns), std::abs(one.wait_ns - other.wait_ns) / 2);
}

bool IsNewPace(const StepLevel& level, const StepLevel& ahead) {
  return LevelDistance(level, ahead) >
         std::max(kSmallestNewPaceNs, kNewPaceShare * std::min(level.wall_ns, ahead.wall_ns));
}

StepLevel WeightedLevel(const StepLevel& one, double weight, const StepLevel& other,
                        double other_weight) {
  const double share = other_weight / (weight + other_weight);
  return {std::lerp(one.wall_ns, other.wall_ns, share),
          std::lerp(one.wait_ns, other.wait_ns, share)};
}

// Gives up the cut that tells least. A short stretch counts for less as it grows older, so that old
// hiccups make room for a change that has just begun.
void JoinTwoStretches(std::vector<StepStretch>& stretches) {
  std::pair<double, size_t> least{INFINITY, 1};
  double age = 0;
  for (size_t i = stretches.size() - 1; i > 0; --i) {
    const StepStretch& before = stretches[i - 1];
    const StepStretch& after = stretches[i];
    age += static_cast<double>(after.step_count);
    const auto shorter = static_cast<double>(std::min(before.step_count, after.step_count));
    least = std::min(least, {LevelDistance(before.level, after.level) *
                                 std::sqrt(shorter / (age + static_cast<double>(kHeldSteps))),
                             i});
  }
  StepStretch& kept = stretches[least.second - 1];
  const StepStretch& later = stretches[least.second];
  kept.level = WeightedLevel(kept.level, static_cast<double>(kept.step_count), later.level,
                             static_cast<double>(later.step_count));
  kept.last = later.last;
  kept.end_ns = later.end_ns;
  kept.step_count += later.step_count;
  kept.time.Add(later.time);
  kept.time.ShrinkTo(kMaxUsesOfAStretch);
  stretches.erase(stretches.begin() + static_cast<ptrdiff_t>(least.second));
}

}  // namespace

void PaceHistory::Add(const v1::Step& step, const TimeBreakdown* time) {
  end_ns_ = std::max(end_ns_, step.start_unix_ns() + step.wall_ns());
  v1::StepNumber number = NumberOf(step);
  if (step.has_rank()) number.set_rank_index(step_count_);
  ++step_count_;
  if (time == nullptr) return;
  ++whole_count_;
  FollowNumbers(number);
  StepLevel level{static_cast<double>(step.wall_ns())};
  for (const auto& [use, entry] : time->entries())
    level.wait_ns += IsWaitForOthers(use.own.reason) ? entry.ns : 0;
  held_.push_back({std::move(number), level, *time});
  if (held_.size() == kHeldSteps) PlaceOldest();
}

void PaceHistory::FollowNumbers(const v1::StepNumber& number) {
  if (!number.has_job_index()) return;
  if (numbered_count_++ > 0 && number.job_index() <= latest_numbered_.job_index())
    (number.outer_index() > latest_numbered_.outer_index() ? numbers_restart_ : numbers_fall_) =
        true;
  greatest_number_ = std::max(greatest_number_, number.job_index());
  latest_numbered_ = number;
}

// A few steps can pass before a loop's counter has been found.
bool PaceHistory::is_numbered() const {
  return !numbers_fall_ && 2 * numbered_count_ > whole_count_;
}

uint64_t PaceHistory::outer_pass_length() const {
  return numbers_restart_ ? static_cast<uint64_t>(greatest_number_) + 1 : 0;
}

StepLevel PaceHistory::LevelAhead() const {
  std::vector<double> walls;
  std::vector<double> waits;
  for (const HeldStep& step : held_) {
    walls.push_back(step.level.wall_ns);
    waits.push_back(step.level.wait_ns);
  }
  return {Median(std::move(walls)), Median(std::move(waits))};
}

// Whether no later cut would put the held steps nearer to their levels.
bool PaceHistory::ChangesAtOnce(const StepLevel& ahead) const {
  const StepLevel& level = stretches_.back().level;
  const bool is_in_wall = std::abs(level.wall_ns - ahead.wall_ns) >= LevelDistance(level, ahead);
  const auto value = is_in_wall ? &StepLevel::wall_ns : &StepLevel::wait_ns;
  double gain_ns = 0;
  return std::ranges::all_of(held_, [&](const HeldStep& step) {
    gain_ns +=
        std::abs(step.level.*value - level.*value) - std::abs(step.level.*value - ahead.*value);
    return gain_ns > 0;
  });
}

void PaceHistory::BeginStretch(const StepLevel& level) {
  if (stretches_.size() == kMaxStretches) JoinTwoStretches(stretches_);
  stretches_.push_back({.first = held_.front().number, .level = level});
}

void PaceHistory::TakeOldest(const StepLevel& ahead) {
  const HeldStep& step = held_.front();
  StepStretch& stretch = stretches_.back();
  stretch.last = step.number;
  stretch.end_ns = step.number.start_unix_ns() + std::llround(step.level.wall_ns);
  ++stretch.step_count;
  if (step.level.wall_ns <= kSpikeFactor * std::max(stretch.level.wall_ns, ahead.wall_ns)) {
    if (stretch.time.step_count() > 0) {
      scatter_sum_ns_ += LevelDistance(step.level, latest_level_);
      ++scatter_count_;
    }
    latest_level_ = step.level;
    // The level follows the medians, since it is compared with one.
    stretch.level = WeightedLevel(stretch.level, stretch.time.step_count() + 1, ahead, 1);
    stretch.time.Add(step.time);
    if (stretch.time.entries().size() > 2 * kMaxUsesOfAStretch)
      stretch.time.ShrinkTo(kMaxUsesOfAStretch);
  }
  held_.pop_front();
}

void PaceHistory::PlaceOldest() {
  const StepLevel ahead = LevelAhead();
  if (stretches_.empty()) {
    BeginStretch(ahead);
  } else if (IsNewPace(stretches_.back().level, ahead)) {
    // The steps just before a change must not draw the old level towards the new one.
    if (!ChangesAtOnce(ahead)) return TakeOldest(StepLevel(stretches_.back().level));
    BeginStretch(ahead);
  }
  TakeOldest(ahead);
}

std::vector<StepStretch> PaceHistory::Stretches() const {
  PaceHistory ended = *this;
  while (ended.held_.size() >= (ended.stretches_.empty() ? 1 : kShortestStretch))
    ended.PlaceOldest();
  if (ended.held_.empty()) return std::move(ended.stretches_);
  const StepLevel ahead = ended.LevelAhead();
  if (whole_count_ < kHeldSteps || !IsNewPace(ended.stretches_.back().level, ahead)) {
    while (!ended.held_.empty()) ended.TakeOldest(ahead);
  }
  return std::move(ended.stretches_);
}

}  // namespace stepscope
