#include "analysis/host_speed.h"

#include <algorithm>
#include <cmath>

#include "analysis/mean_noise.h"
#include "profile/time_tables.h"

namespace stepscope {
namespace {

// With fewer, a run's scatter says little.
constexpr size_t kFewestStretches = 6;
// Two readings give a stretch's speed and the chance in it. Shorter blocks are joined up to this.
constexpr double kReadingsOfAStretch = 4;
// A job's time goes as the gauge's to some power. An interpreter's loop has been measured at about
// 1, and summing a large array at 0.4. A shared cache can add to that.
constexpr double kLargestPower = 1.5;
// The law is rough, so a power is never known better than this.
constexpr double kPowerSlack = 0.1;
// A busy neighbour also takes caches and memory, which the gauge does not feel. On a shared host,
// runs of the same code differ by up to this share once the gauge is allowed for. A host whose
// gauge scatters by less than a third of that is trusted so much more.
constexpr double kLargestUnseenShare = 0.1;
constexpr double kUnseenForEachScatter = 3;
// Functions suffer unlike from a busy host, by up to this ratio.
constexpr double kUnlikeRatio = 1.6;
// A run has dozens of functions, of which none should seem changed by chance.
constexpr double kChangedDeviations = 3.5;
// If one function has more of the unchanged time, the rest is too little to check it against.
constexpr double kLargestVariedShare = 0.8;

// Neighbouring usual steps.
struct Stretch {
  double steps = 0;
  double work_ns = 0;  // These two are of a mean step.
  double rest_ns = 0;
  CpuSpeed speed;
};
using Stretches = std::vector<Stretch>;

Stretches StretchesOf(const std::vector<StepBlock>& blocks) {
  Stretches stretches;
  StepBlock joined;
  for (const StepBlock& block : blocks) {
    joined.Append(block);
    if (joined.speed.count() < kReadingsOfAStretch) continue;
    const double work_ns = joined.usual.Only(&TimeUse::computes).mean_ns();
    if (work_ns > 0) {
      stretches.push_back(
          {joined.usual.step_count(), work_ns, joined.usual.mean_ns() - work_ns, joined.speed});
    }
    joined = {};
  }
  return stretches;
}

double MeanOf(const Stretches& stretches, absl::FunctionRef<double(const Stretch&)> value) {
  double sum = 0;
  double steps = 0;
  for (const Stretch& stretch : stretches) {
    sum += stretch.steps * value(stretch);
    steps += stretch.steps;
  }
  return sum / steps;
}

double LogSlowness(const Stretch& stretch) { return -std::log(stretch.speed.mean()); }
double LogWork(const Stretch& stretch) { return std::log(stretch.work_ns); }

// A line through the logarithms, with one slope for both runs and a height for each.
class PowerFit {
 public:
  void Add(const Stretches& run) {
    const double mean_x = MeanOf(run, LogSlowness);
    const double mean_y = MeanOf(run, LogWork);
    for (const Stretch& stretch : run) {
      const double x = LogSlowness(stretch) - mean_x;
      const double y = LogWork(stretch) - mean_y;
      xx_ += x * x;
      xy_ += x * y;
      yy_ += y * y;
      chance_xx_ += stretch.speed.LogVariance();
    }
    freedom_ += static_cast<double>(run.size()) - 1.5;
  }

  // Scatter that is only the gauge's own would flatten the line.
  bool is_known() const { return xx_ > 2 * chance_xx_; }
  double power() const { return std::clamp(xy_ / (xx_ - chance_xx_), 0.0, kLargestPower); }
  double margin() const {
    const double residue = std::max(yy_ - xy_ * xy_ / xx_, 0.0) / freedom_;
    return kPowerSlack + kDeviations * std::sqrt(residue / (xx_ - chance_xx_));
  }

 private:
  double xx_ = 0;
  double xy_ = 0;
  double yy_ = 0;
  double chance_xx_ = 0;
  double freedom_ = 0;
};

double MeanSlowness(const Stretches& run, double power) {
  return MeanOf(run, [=](const Stretch& one) { return std::pow(one.speed.mean(), -power); });
}

// Of the run's mean step, had the host's slowness been `slowness` throughout.
double MarginAt(const Stretches& run, double power, double slowness) {
  MeanNoise noise;
  for (const Stretch& one : run)
    noise.Add(one.rest_ns + one.work_ns * slowness * std::pow(one.speed.mean(), power));
  return noise.MarginNs();
}

// Of the logarithm of the host's slowness over both runs, without the gauge's own chance.
double ScatterOf(Stretches all, const Stretches& more) {
  all.insert(all.end(), more.begin(), more.end());
  const double mean = MeanOf(all, LogSlowness);
  const double variance = MeanOf(all, [=](const Stretch& one) {
    return std::pow(LogSlowness(one) - mean, 2) - one.speed.LogVariance();
  });
  return std::sqrt(std::max(variance, 0.0));
}

}  // namespace

std::optional<HostFactor> HostFactorByGauge(const std::vector<StepBlock>& first,
                                            const std::vector<StepBlock>& second) {
  const Stretches before = StretchesOf(first);
  const Stretches after = StretchesOf(second);
  if (std::min(before.size(), after.size()) < kFewestStretches) return std::nullopt;
  PowerFit fit;
  fit.Add(before);
  fit.Add(after);
  const auto factor_at = [&](double power) {
    power = std::clamp(power, 0.0, kLargestPower);
    return MeanSlowness(after, power) / MeanSlowness(before, power);
  };
  const double power = fit.is_known() ? fit.power() : 0;
  const double reach = fit.is_known() ? fit.margin() : kLargestPower;
  const double one_end = factor_at(power - reach);
  const double other_end = factor_at(power + reach);
  HostFactor factor{.low = std::min(one_end, other_end), .high = std::max(one_end, other_end)};
  const auto work_of = [](const Stretch& stretch) { return stretch.work_ns; };
  factor.best = std::clamp(
      fit.is_known() ? factor_at(power) : MeanOf(after, work_of) / MeanOf(before, work_of),
      factor.low, factor.high);
  const double unseen =
      std::min(kUnseenForEachScatter * ScatterOf(before, after), kLargestUnseenShare);
  factor.low /= 1 + unseen;
  factor.high *= 1 + unseen;
  const double slowness = MeanSlowness(before, power);
  factor.margin_ns = std::hypot(MarginAt(before, power, slowness),
                                MarginAt(after, power, MeanSlowness(after, power) / factor.best));
  return factor;
}

std::optional<UnchangedWork> FindUnchangedWork(const SampledWork& first, const SampledWork& second,
                                               const CodePaths& paths) {
  const double before_ns = first.time.mean_ns();
  const double after_ns = second.time.mean_ns();
  if (std::min({before_ns, after_ns, first.sample_count, second.sample_count}) <= 0)
    return std::nullopt;
  // The shares of the functions that have changed.
  double changed_before = 0;
  double changed_after = 0;
  double largest_unchanged = 0;
  for (const v1::Difference::Row& row : TimesByFunction(first.time, second.time, paths)) {
    const double before = static_cast<double>(row.before_ns()) / before_ns;
    const double after = static_cast<double>(row.after_ns()) / after_ns;
    const double pooled = (before + after) / 2;
    const double chance =
        std::sqrt(pooled * (1 - pooled) * (1 / first.sample_count + 1 / second.sample_count));
    if (std::abs(after - before) <= kChangedDeviations * chance ||
        std::max(before, after) <= kUnlikeRatio * std::min(before, after)) {
      largest_unchanged = std::max(largest_unchanged, before);
      continue;
    }
    changed_before += before;
    changed_after += after;
  }
  if (changed_before + changed_after == 0 || std::max(changed_before, changed_after) > 0.5)
    return std::nullopt;
  const double factor = after_ns * (1 - changed_after) / (before_ns * (1 - changed_before));
  const double chance = std::sqrt(changed_before / (1 - changed_before) / first.sample_count +
                                  changed_after / (1 - changed_after) / second.sample_count);
  return UnchangedWork{factor, kDeviations * chance * after_ns / factor,
                       largest_unchanged <= kLargestVariedShare * (1 - changed_before)};
}

}  // namespace stepscope
