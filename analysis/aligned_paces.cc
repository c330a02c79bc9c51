#include "analysis/aligned_paces.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace stepscope {
namespace {

// Each costs a comparison of all ranks. Ranks that wait for each other change at the same steps.
constexpr size_t kMaxCuts = 32;
// Ranks see one change up to this many steps apart, since each cuts its steps at its own line.
constexpr double kSameCutSteps = 2.5;
// A rank may miss a sliver between two cuts, which is too little to move its mean.
constexpr double kCoveredShare = 0.98;

using PaceStretch = v1::Pace::Stretch;

// It begins in one rank's stretches, where steps are `step_length` long on the axis.
struct CandidateCut {
  double jump_ns = 0;
  double at = 0;
  double step_length = 0;
};

double JumpBetween(const PaceStretch& before, const PaceStretch& after) {
  const auto change = [](int64_t from, int64_t to) {
    return std::abs(static_cast<double>(to) - static_cast<double>(from));
  };
  double ns = change(before.wall_ns(), after.wall_ns());
  for (int i = 0; i < std::min(before.part_ns_size(), after.part_ns_size()); ++i)
    ns = std::max(ns, change(before.part_ns(i), after.part_ns(i)));
  return ns;
}

MeanStep WholeMeanOf(const v1::Pace& pace) {
  MeanStep mean{&pace, static_cast<double>(pace.step_count()), static_cast<double>(pace.wall_ns())};
  for (const v1::Pace::Part& part : pace.parts())
    mean.part_ns.push_back(static_cast<double>(part.activity().wall_ns()));
  return mean;
}

}  // namespace

AlignedPaces::AlignedPaces(Paces paces) : paces_(std::move(paces)) {
  if (std::ranges::none_of(paces_, [](const v1::Pace* one) { return one->stretches().empty(); })) {
    axis_ = std::ranges::all_of(paces_, &v1::Pace::is_numbered) ? Axis::kJobNumbers : Axis::kClock;
    for (const v1::Pace* pace : paces_) {
      outer_pass_length_ =
          std::max(outer_pass_length_, static_cast<double>(pace->outer_pass_length()));
    }
    Cut();
    for (size_t end = 1; end < cuts_.size(); ++end) {
      std::vector<MeanStep>& span = spans_.emplace_back();
      for (const v1::Pace* pace : paces_) {
        if (std::optional<MeanStep> mean = MeanOf(*pace, {cuts_[end - 1], cuts_[end]}))
          span.push_back(*std::move(mean));
      }
    }
    if (step_count() > 0 || axis_ == Axis::kJobNumbers) return;
  }
  // The hosts' clocks may only differ.
  axis_ = Axis::kNone;
  cuts_ = {0, 1};
  spans_.assign(1, {});
  for (const v1::Pace* pace : paces_) spans_[0].push_back(WholeMeanOf(*pace));
}

AlignedPaces::Extent AlignedPaces::ExtentOf(const PaceStretch& stretch) const {
  if (axis_ != Axis::kJobNumbers) {
    return {static_cast<double>(stretch.first().start_unix_ns()),
            static_cast<double>(stretch.end_unix_ns())};
  }
  const auto place = [this](const v1::StepNumber& step) {
    return static_cast<double>(step.outer_index()) * outer_pass_length_ +
           static_cast<double>(step.job_index());
  };
  const auto length = static_cast<double>(stretch.step_count());
  const v1::StepNumber& first = stretch.first();
  const v1::StepNumber& last = stretch.last();
  if (!first.has_job_index() && !last.has_job_index()) return {};
  return {first.has_job_index() ? place(first) : place(last) + 1 - length,
          last.has_job_index() ? place(last) + 1 : place(first) + length};
}

void AlignedPaces::Cut() {
  std::vector<double> starts;
  std::vector<double> ends;
  std::vector<CandidateCut> candidates;
  for (const v1::Pace* pace : paces_) {
    const PaceStretch* before = nullptr;
    for (const PaceStretch& stretch : pace->stretches()) {
      const Extent extent = ExtentOf(stretch);
      if (extent.to <= extent.from || stretch.step_count() == 0) continue;
      if (before == nullptr) {
        starts.push_back(extent.from);
      } else {
        candidates.push_back(
            {JumpBetween(*before, stretch), extent.from,
             (extent.to - extent.from) / static_cast<double>(stretch.step_count())});
      }
      before = &stretch;
    }
    if (before != nullptr) ends.push_back(ExtentOf(*before).to);
  }
  std::ranges::sort(starts);
  std::ranges::sort(ends, std::greater());
  if (starts.size() < 2 || starts[1] >= ends[1]) return;
  cuts_ = {starts[1], ends[1]};
  std::ranges::stable_sort(candidates, std::greater(), &CandidateCut::jump_ns);
  for (const CandidateCut& cut : candidates) {
    const auto is_near = [&](double at) {
      return std::abs(at - cut.at) < kSameCutSteps * cut.step_length;
    };
    if (cuts_.size() < kMaxCuts && cut.at > starts[1] && cut.at < ends[1] &&
        std::ranges::none_of(cuts_, is_near))
      cuts_.push_back(cut.at);
  }
  std::ranges::sort(cuts_);
}

std::optional<MeanStep> AlignedPaces::MeanOf(const v1::Pace& pace, Extent extent) const {
  MeanStep mean{.pace = &pace, .part_ns = std::vector<double>(pace.parts_size())};
  double most_steps = 0;
  for (const PaceStretch& stretch : pace.stretches()) {
    const Extent own = ExtentOf(stretch);
    const double shared = std::min(own.to, extent.to) - std::max(own.from, extent.from);
    if (shared <= 0 || stretch.wall_ns() <= 0) continue;
    const double steps = static_cast<double>(stretch.step_count()) * shared / (own.to - own.from);
    if (steps > most_steps) std::tie(most_steps, mean.stretch) = std::pair(steps, &stretch);
    mean.step_count += steps;
    mean.wall_ns += steps * static_cast<double>(stretch.wall_ns());
    for (int i = 0; i < std::min(pace.parts_size(), stretch.part_ns_size()); ++i)
      mean.part_ns[i] += steps * static_cast<double>(stretch.part_ns(i));
  }
  // A rank whose news ends just past a cut may not have seen the change that is there.
  if (mean.step_count <= kSameCutSteps) return std::nullopt;
  mean.wall_ns /= mean.step_count;
  for (double& ns : mean.part_ns) ns /= mean.step_count;
  return mean;
}

double AlignedPaces::StepsIn(size_t span) const {
  double most = 0;
  double second = 0;
  for (const MeanStep& step : spans_[span]) {
    second = std::max(second, std::min(most, step.step_count));
    most = std::max(most, step.step_count);
  }
  return second;
}

double AlignedPaces::step_count() const {
  double count = 0;
  for (size_t span = 0; span < spans_.size(); ++span) count += StepsIn(span);
  return count;
}

std::set<const v1::Pace*> AlignedPaces::ComparedPaces() const {
  std::set<const v1::Pace*> compared;
  for (const std::vector<MeanStep>& span : spans_) {
    for (const MeanStep& step : span) {
      if (span.size() > 1) compared.insert(step.pace);
    }
  }
  return compared;
}

std::vector<MeanStep> AlignedPaces::Over(SpanRange range) const {
  double all_steps = 0;
  for (size_t span = range.first; span <= range.last; ++span) all_steps += StepsIn(span);
  std::map<const v1::Pace*, MeanStep> sums;
  std::map<const v1::Pace*, double> longest;
  for (size_t span = range.first; span <= range.last; ++span) {
    const double steps = StepsIn(span);
    for (const MeanStep& step : spans_[span]) {
      MeanStep& sum = sums[step.pace];
      sum.part_ns.resize(step.part_ns.size());
      sum.step_count += steps;
      sum.wall_ns += steps * step.wall_ns;
      for (size_t i = 0; i < step.part_ns.size(); ++i) sum.part_ns[i] += steps * step.part_ns[i];
      if (steps > longest[step.pace])
        std::tie(longest[step.pace], sum.stretch) = std::pair(steps, step.stretch);
    }
  }
  std::vector<MeanStep> means;
  for (const v1::Pace* pace : paces_) {
    MeanStep& mean = sums[pace];
    if (mean.step_count <= 0 || mean.step_count < kCoveredShare * all_steps) continue;
    mean.pace = pace;
    mean.wall_ns /= mean.step_count;
    for (double& ns : mean.part_ns) ns /= mean.step_count;
    means.push_back(std::move(mean));
  }
  return means;
}

const PaceStretch* AlignedPaces::StretchWith(const v1::Pace& pace, double Extent::* end,
                                             double at) const {
  // One rank's noise can move the cut by a few steps.
  std::pair<double, const PaceStretch*> nearest{4 * kSameCutSteps, nullptr};
  for (const PaceStretch& stretch : pace.stretches()) {
    const Extent own = ExtentOf(stretch);
    if (axis_ == Axis::kNone || own.to <= own.from) continue;
    const double steps =
        std::abs(own.*end - at) * static_cast<double>(stretch.step_count()) / (own.to - own.from);
    if (steps < nearest.first) nearest = {steps, &stretch};
  }
  return nearest.second;
}

const v1::StepNumber* AlignedPaces::FirstStepOf(const v1::Pace& pace, SpanRange range) const {
  const PaceStretch* stretch = StretchWith(pace, &Extent::from, cuts_[range.first]);
  return stretch == nullptr ? nullptr : &stretch->first();
}

const v1::StepNumber* AlignedPaces::LastStepOf(const v1::Pace& pace, SpanRange range) const {
  const PaceStretch* stretch = StretchWith(pace, &Extent::to, cuts_[range.last + 1]);
  return stretch == nullptr ? nullptr : &stretch->last();
}

}  // namespace stepscope
