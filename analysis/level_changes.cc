#include "analysis/level_changes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kFewestBlocks = 6;
constexpr double kSmallestChangeNs = kMillisecond;
// How much slower the slow side must be. A shared host alone changes the speed of a CPU by half.
constexpr double kWaitFactor = 1.25;
constexpr double kTrendFactor = 1.35;
constexpr double kCpuFactor = 1.7;
// Of all pairs of blocks, the share in which the later is the slower.
constexpr double kTrendOrder = 0.85;
constexpr double kBendingTrendOrder = 0.82;
// Two levels explain nearly all the variance of a true shift, and about three quarters of that of
// any growth.
constexpr double kShiftResidue = 0.15;
// Another thread's CPU time is told from its queueing by samples, which at the default rate stand
// for this long each. Three deviations of their count are taken for chance.
constexpr double kSampleNs = 10 * kMillisecond;
constexpr double kSampleDeviations = 3;
// Of the extra time, the share in one function that shows the host not to be the cause.
constexpr double kConcentratedShare = 0.85;
// The best of several hundred stretches is taken, so chance alone often gives three deviations.
// With few values the scatter itself is uncertain, which takes more of them.
constexpr double kChanceDeviations = 4;
constexpr double kDeviationsForFewValues = 12;

using Blocks = std::span<const StepBlock* const>;

double LevelOf(const StepBlock* block) { return block->usual.mean_ns(); }

StepBlock Sum(Blocks blocks) {
  StepBlock sum = *blocks.front();
  for (const StepBlock* block : blocks.subspan(1)) sum.Append(*block);
  return sum;
}

// The levels from `begin` to `end` are one value and the others another, with this error.
struct Plateau {
  size_t begin = 0;
  size_t end = 0;
  double error = INFINITY;
};

Plateau BestPlateau(const std::vector<double>& levels) {
  std::vector<double> sums{0};
  double squares = 0;
  for (const double level : levels) {
    sums.push_back(sums.back() + level);
    squares += level * level;
  }
  Plateau best;
  for (size_t begin = 0; begin < levels.size(); ++begin) {
    for (size_t end = begin + 2; end <= levels.size() && end - begin + 2 <= levels.size(); ++end) {
      const auto inside = static_cast<double>(end - begin);
      const double outside = static_cast<double>(levels.size()) - inside;
      const double high = (sums[end] - sums[begin]) / inside;
      const double low = (sums.back() - high * inside) / outside;
      const double error = squares - high * high * inside - low * low * outside;
      if (high > low && error < best.error) best = {begin, end, error};
    }
  }
  return best;
}

// The levels are flat up to `turn` and then rise evenly, with this error.
struct Ramp {
  size_t turn = 0;
  double error = INFINITY;
};

Ramp BestRamp(const std::vector<double>& levels) {
  const auto count = static_cast<double>(levels.size());
  Ramp best;
  for (size_t turn = 0; turn + 4 <= levels.size(); ++turn) {
    double x_sum = 0, y_sum = 0, xx = 0, xy = 0, yy = 0;  // NOLINT(readability-isolate-declaration)
    for (size_t i = 0; i < levels.size(); ++i) {
      const auto x = static_cast<double>(std::max(i, turn) - turn);
      x_sum += x;
      y_sum += levels[i];
      xx += x * x;
      xy += x * levels[i];
      yy += levels[i] * levels[i];
    }
    const double covariance = xy - x_sum * y_sum / count;
    const double error =
        yy - y_sum * y_sum / count - covariance * covariance / (xx - x_sum * x_sum / count);
    if (covariance > 0 && error < best.error) best = {turn, error};
  }
  return best;
}

double SquaredDeviations(const std::vector<double>& levels) {
  const double mean =
      std::reduce(levels.begin(), levels.end()) / static_cast<double>(levels.size());
  double sum = 0;
  for (const double level : levels) sum += (level - mean) * (level - mean);
  return sum;
}

double RisingShare(std::span<const double> levels) {
  double rising = 0;
  double pairs = 0;
  for (size_t late = 0; late < levels.size(); ++late) {
    for (size_t early = 0; early < late; ++early, ++pairs)
      rising += levels[late] > levels[early] ? 1 : 0;
  }
  return rising / pairs;
}

// How far chance can move a single step's time. Its scatter is estimated twice, and each estimate
// can only be too large. That between steps includes the errors of sampled boundaries, which cancel
// in a sum. That of the blocks around their fit includes any true change that the fit misses.
double ChanceOfAStep(const StepTotals& totals, double block_count, double fit_error) {
  const auto bound = [](double variance, double freedom) {
    return (kChanceDeviations + kDeviationsForFewValues / freedom) * std::sqrt(variance);
  };
  const double steps_of_a_block = totals.usual.step_count() / block_count;
  const double by_blocks =
      bound(std::max(fit_error, 0.0) / (block_count - 2) * steps_of_a_block, block_count - 2);
  if (totals.jitter_count == 0) return by_blocks;
  return std::min(by_blocks,
                  bound(totals.jitter_squares / 2 / totals.jitter_count, totals.jitter_count));
}

std::string MemoryChange(const StepBlock& early, const StepBlock& late) {
  if (early.resident_bytes <= 0 || late.resident_bytes <= 0) return "";
  const auto faults = [](const StepBlock& block) {
    return static_cast<int64_t>(block.page_faults / block.step_count);
  };
  if (std::abs(late.resident_bytes - early.resident_bytes) < early.resident_bytes / 20 &&
      std::abs(faults(late) - faults(early)) < 10 + faults(early) / 5) {
    return " Memory and page faults stay level.";
  }
  return absl::StrCat(" Resident memory goes from ", FormatBytes(early.resident_bytes), " to ",
                      FormatBytes(late.resident_bytes), ", and page faults in a step from ",
                      FormatCount(faults(early)), " to ", FormatCount(faults(late)), ".");
}

struct Context {
  const StepReferences& steps;
  const CodePaths& paths;
  double chance_of_a_step_ns;
};

// `slow` and `usual` are compared, and `affected` are all the steps that are slower.
std::optional<v1::Finding> Describe(v1::Finding::Kind kind, const std::string& headline,
                                    const StepBlock& slow, const StepBlock& usual, Blocks affected,
                                    const Context& context) {
  const auto& [steps, paths, chance_of_a_step_ns] = context;
  const Explanation explanation = Explain(slow.usual, usual.usual, paths);
  const double usual_ns = usual.usual.mean_ns();
  const Culprit& root = explanation.root();
  const bool is_cpu = WithFaultsAsCpu(root.reason) == v1::REASON_CPU;
  // A slower host slows all functions alike.
  const bool is_in_one_place = root.main_site_ns >= kConcentratedShare * explanation.extra_ns &&
                               root.main_site_usual_ns <= usual_ns / 2;
  const double factor = !is_cpu || explanation.entry || is_in_one_place ? kWaitFactor
                        : kind == v1::Finding::KIND_TREND               ? kTrendFactor
                                                                        : kCpuFactor;
  double error_ns =
      slow.error.OfMean(slow.usual.step_count()) + usual.error.OfMean(usual.usual.step_count());
  if (explanation.cause && is_cpu) {
    error_ns +=
        kSampleDeviations * std::sqrt(slow.usual.mean_ns() * kSampleNs /
                                      std::min(slow.usual.step_count(), usual.usual.step_count()));
  }
  const double chance_ns =
      chance_of_a_step_ns * std::sqrt(1 / slow.usual.step_count() + 1 / usual.usual.step_count());
  if (explanation.extra_ns < chance_ns ||
      explanation.extra_ns - error_ns < std::max(kSmallestChangeNs, (factor - 1) * usual_ns))
    return std::nullopt;
  v1::Finding finding;
  finding.set_kind(kind);
  finding.set_id("level");
  finding.set_typical_ns(std::llround(usual_ns));
  finding.set_extra_ns(std::llround(explanation.extra_ns));
  for (const StepBlock* block : affected) {
    finding.set_step_count(finding.step_count() + block->step_count);
    finding.set_total_ns(finding.total_ns() +
                         std::llround(std::max(LevelOf(block) - usual_ns, 0.0) *
                                      static_cast<double>(block->step_count)));
  }
  for (uint64_t index = slow.first.index();
       index <= slow.last.index() &&
       std::cmp_less(finding.step_indexes_size(), StepTotals::kMaxIndexes);
       ++index) {
    finding.add_step_indexes(index);
  }
  *finding.add_step_numbers() = affected.front()->first;
  *finding.add_step_numbers() = affected.back()->last;
  finding.set_text(absl::StrCat(headline, Time(slow.usual.mean_ns()), " against ", Time(usual_ns),
                                ", so each takes ", Time(explanation.extra_ns), " more."));
  AddExplanation(explanation, paths, &finding);
  finding.set_advice(
      kind == v1::Finding::KIND_TREND
          ? "Look there for something that grows with each step, such as a list that is copied or "
            "scanned."
          : "Look in the job's log, and at the host, for what changed at that time.");
  *finding.mutable_text() += slow.first.index() > usual.first.index() ? MemoryChange(usual, slow)
                                                                      : MemoryChange(slow, usual);
  *finding.mutable_text() += steps.Began(affected.front()->first);
  return finding;
}

std::optional<v1::Finding> DescribeTrend(Blocks all, size_t turn, const Context& context) {
  const size_t few = std::max<size_t>(2, all.size() / 6);
  const std::string from =
      turn > all.size() / 5
          ? absl::StrCat(" from about step ", context.steps.Of(all[turn]->first), " on")
          : "";
  return Describe(v1::Finding::KIND_TREND,
                  absl::StrCat("Steps grow slower", from, ": the last take "), Sum(all.last(few)),
                  Sum(all.first(std::max(few, turn))), all.subspan(turn), context);
}

std::optional<v1::Finding> DescribePlateau(Blocks all, const Plateau& plateau,
                                           const Context& context) {
  const StepReferences& steps = context.steps;
  const Blocks inside = all.subspan(plateau.begin, plateau.end - plateau.begin);
  const Blocks before = all.first(plateau.begin);
  const Blocks after = all.subspan(plateau.end);
  const StepBlock slow = Sum(inside);
  const std::string headline =
      after.empty() ? absl::StrCat("From about step ", steps.Of(slow.first), " on, steps")
      : before.empty()
          ? absl::StrCat("Up to about step ", steps.Of(slow.last), ", steps")
          : absl::StrCat("From about step ", steps.Range(slow.first, slow.last), ", steps");
  return Describe(v1::Finding::KIND_SHIFT, headline + " are slower: ", slow,
                  Sum(before.size() >= after.size() ? before : after), inside, context);
}

}  // namespace

std::optional<v1::Finding> FindLevelChange(const StepTotals& totals, const StepReferences& steps,
                                           const CodePaths& paths) {
  std::vector<const StepBlock*> all;
  std::vector<double> levels;
  for (const StepBlock& block : totals.blocks) {
    if (block.usual.step_count() == 0) continue;
    all.push_back(&block);
    levels.push_back(LevelOf(&block));
  }
  if (all.size() < kFewestBlocks) return std::nullopt;
  const Plateau plateau = BestPlateau(levels);
  const Ramp ramp = BestRamp(levels);
  const Context context{
      steps, paths,
      ChanceOfAStep(totals, static_cast<double>(all.size()), std::min(plateau.error, ramp.error))};
  if (ramp.error < plateau.error &&
      RisingShare(std::span(levels).subspan(ramp.turn)) >= kTrendOrder)
    return DescribeTrend(all, ramp.turn, context);
  // Growth that slows down fits a plateau better than a ramp, but goes on rising on both sides of
  // the edge.
  if (RisingShare(levels) >= kBendingTrendOrder &&
      plateau.error > kShiftResidue * SquaredDeviations(levels)) {
    if (auto trend = DescribeTrend(all, 0, context)) return trend;
  }
  return plateau.end == 0 ? std::nullopt : DescribePlateau(all, plateau, context);
}

}  // namespace stepscope
