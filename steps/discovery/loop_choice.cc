#include "steps/discovery/loop_choice.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr int64_t kYoungestNs = 300 * kMillisecond;
// A loop within one that has not come round may be only a part of a long step.
constexpr int64_t kYoungestInnerNs = kSecond;
constexpr int64_t kYoungestImportNs = 15 * kSecond;
constexpr int64_t kYoungestCallNs = kSecond;
constexpr int64_t kYoungestMeasuredNs = 40 * kMillisecond;
constexpr int64_t kRecentNs = 2 * kSecond;
constexpr size_t kFewestPasses = 4;
constexpr size_t kFewestSampledPasses = 10;
// For each pass of the outer loop.
constexpr double kFewestInnerPasses = 6;
constexpr double kChosenShare = 0.5;
constexpr double kMeasuredShare = 0.25;
constexpr double kDividingShare = 0.6;
constexpr double kAdoptedDividingShare = 0.4;

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

std::vector<int64_t> SortedGaps(const std::vector<int64_t>& times) {
  std::vector<int64_t> gaps;
  for (size_t i = 1; i < times.size(); ++i) gaps.push_back(times[i] - times[i - 1]);
  std::ranges::sort(gaps);
  return gaps;
}

double PassesIn(const Candidate& candidate) {
  return candidate.period_ns == 0 ? 0 : Ratio(candidate.stats->time_ns, candidate.period_ns);
}

// The native code under a Python loop is a library's.
bool IsLibraryOf(const Candidate& inner, const Candidate& outer) {
  return outer.stats->site.routine->is_python && !inner.stats->site.routine->is_python &&
         outer.passes > 0 && !outer.stats->site.is_call() && inner.stats->LiesIn(*outer.stats);
}

}  // namespace

LoopChoice::LoopChoice(std::span<const SiteStats> sites, Evidence evidence)
    : evidence_(std::move(evidence)) {
  for (const SiteStats& stats : sites) candidates_.push_back(Assess(stats, sites));
}

Candidate LoopChoice::Assess(const SiteStats& stats, std::span<const SiteStats> sites) const {
  Candidate candidate{.stats = &stats, .is_adopted = evidence_.is_adopted(stats.site.id())};
  // Validation is judged by the time that training leaves.
  int64_t span_ns = evidence_.now_ns - stats.first_ns;
  for (const SiteStats& other : sites) {
    if (&other == &stats || !evidence_.is_adopted(other.site.id()) || other.LiesIn(stats) ||
        stats.LiesIn(other)) {
      continue;
    }
    span_ns -= Share(other.time_ns,
                     std::max<int64_t>(other.last_ns - std::max(other.first_ns, stats.first_ns), 0),
                     other.last_ns - other.first_ns);
  }
  candidate.share = std::min(Ratio(stats.time_ns, span_ns), 1.0);

  const Measurement* measured = evidence_.measurement(stats.site.id());
  const std::vector<int64_t> gaps = SortedGaps(measured ? measured->arrivals : stats.turns);
  if (!gaps.empty()) candidate.median_ns = gaps[gaps.size() / 2];
  if (measured != nullptr) {
    candidate.is_measured = candidate.is_sure = true;
    // The interpreter can hit twice or thrice for one arrival.
    candidate.passes = std::max(measured->arrivals.size(), measured->hits / 3);
    const int64_t inside_ns = Share(measured->until_ns - measured->from_ns, stats.time_ns,
                                    std::max<int64_t>(stats.last_ns - stats.first_ns, 1));
    if (candidate.passes > 0)
      candidate.period_ns =
          std::max<int64_t>(inside_ns / static_cast<int64_t>(candidate.passes), 1);
    return candidate;
  }
  candidate.passes = stats.turns.size();
  if (candidate.passes > 0)
    candidate.period_ns = stats.time_ns / static_cast<int64_t>(candidate.passes);
  // A loop that is faster than the samples seems to come round at random.
  candidate.is_sure =
      candidate.passes >= kFewestSampledPasses &&
      Ratio(gaps[gaps.size() / 4], candidate.median_ns) >= 0.65 &&
      (stats.sights >= candidate.passes * 5 / 2 || stats.cpu_ns < stats.time_ns / 2);
  return candidate;
}

bool LoopChoice::IsOpen(const Candidate& candidate) const {
  const SiteStats& stats = *candidate.stats;
  const auto rules_out = [&](const Candidate& outer) {
    // A function may be called again by a caller that is not seen.
    return stats.LiesIn(*outer.stats) &&
           (outer.is_adopted || (outer.is_measured && outer.is_fast()));
  };
  // An event loop's passes are not the job's, if a task that it runs has a loop of its own.
  const auto is_its_task = [&](const Candidate& other) {
    return other.stats->is_task && stats.site.routine->is_library && other.share >= kChosenShare &&
           !(other.is_measured && other.is_fast()) &&
           (other.is_adopted || other.passes > 0 || AgeOf(other) < kRecentNs);
  };
  if (std::ranges::any_of(candidates_, is_its_task)) return false;
  return !candidate.is_adopted && !stats.recursive &&
         !(candidate.is_measured && candidate.is_fast()) &&
         (!stats.importing || AgeOf(candidate) >= kYoungestImportNs) &&
         (!stats.site.is_call() || stats.turns.size() >= 2) && candidate.share >= kMeasuredShare &&
         std::ranges::none_of(candidates_, rules_out) && evidence_.can_be_named(stats.site);
}

bool LoopChoice::IsViable(const Candidate& candidate) const {
  const size_t needed = candidate.period_ns > kRecentNs ? kFewestPasses - 1 : kFewestPasses;
  return candidate.is_sure && (candidate.is_measured || !evidence_.can_measure) &&
         candidate.passes >= needed && !candidate.is_fast() && !candidate.stats->recursive;
}

bool LoopChoice::Divides(const Candidate& inner, const Candidate& outer) const {
  if (!inner.stats->LiesIn(*outer.stats) || inner.stats->site.is_call()) return false;
  if (inner.is_adopted) return true;
  return !IsLibraryOf(inner, outer) && IsViable(inner) &&
         evidence_.can_be_named(inner.stats->site) &&
         PassesIn(inner) >= kFewestInnerPasses * std::max(PassesIn(outer), 1.0);
}

bool LoopChoice::IsDivided(const Candidate& outer) const {
  std::vector<const Candidate*> parts;
  int64_t parts_ns = 0;
  for (const Candidate& inner : candidates_) {
    const auto holds_it = [&](const Candidate* part) { return inner.stats->LiesIn(*part->stats); };
    if (!Divides(inner, outer) || std::ranges::any_of(parts, holds_it)) continue;
    parts.push_back(&inner);
    parts_ns += inner.stats->time_ns;
  }
  return Ratio(parts_ns, outer.stats->time_ns) >=
         (std::ranges::any_of(parts, &Candidate::is_adopted) ? kAdoptedDividingShare
                                                             : kDividingShare);
}

bool LoopChoice::AwaitsInnerMeasurement(const Candidate& outer) const {
  // Passes within it would be too short to be steps.
  if (!evidence_.can_measure || Ratio(outer.period_ns, kShortestPassNs) < kFewestInnerPasses)
    return false;
  return AgeOf(outer) < 2 * kRecentNs + 4 * outer.period_ns &&
         std::ranges::any_of(
             candidates_,
             [&](const Candidate& inner) {
               return inner.stats->LiesIn(*outer.stats) && !inner.stats->site.is_call() &&
                      !IsLibraryOf(inner, outer) && !inner.is_measured &&
                      inner.share >= kChosenShare && IsOpen(inner);
             });
}

bool LoopChoice::MayBeChosen(const Candidate& candidate) const {
  if (!IsViable(candidate) || !IsOpen(candidate)) return false;
  const SiteStats& stats = *candidate.stats;
  int64_t youngest_ns = stats.site.is_call() ? kYoungestCallNs : kYoungestNs;
  bool divides_outer = false;
  for (const Candidate& outer : candidates_) {
    if (outer.stats->site.is_call() || !stats.LiesIn(*outer.stats)) continue;
    if (outer.passes == 0 || !evidence_.can_be_named(outer.stats->site)) {
      youngest_ns = kYoungestInnerNs;
      if (PassesIn(candidate) < kFewestInnerPasses) return false;
      continue;
    }
    // A short phase beside a long one counts too.
    divides_outer = IsDivided(outer);
    if (!divides_outer || PassesIn(candidate) < 2 * PassesIn(outer)) return false;
  }
  return AgeOf(candidate) >= std::max(youngest_ns, evidence_.patience_ns) &&
         (divides_outer || candidate.share >= kChosenShare) && !IsDivided(candidate) &&
         !AwaitsInnerMeasurement(candidate);
}

const Candidate* LoopChoice::Best() const {
  const Candidate* best = nullptr;
  for (const Candidate& candidate : candidates_) {
    if (!MayBeChosen(candidate)) continue;
    const auto claim = [](const Candidate& one) {
      return std::pair(!one.stats->site.is_call(), one.stats->time_ns);
    };
    if (best == nullptr ||
        (!candidate.stats->LiesIn(*best->stats) && claim(candidate) > claim(*best)) ||
        (best->stats->site.is_call() && !candidate.stats->site.is_call())) {
      best = &candidate;
    }
  }
  return best;
}

std::vector<const Candidate*> LoopChoice::Undecided() const {
  std::vector<const Candidate*> open;
  for (const Candidate& candidate : candidates_) {
    if (IsOpen(candidate)) open.push_back(&candidate);
  }
  return open;
}

std::vector<const Candidate*> LoopChoice::WorthMeasuring() const {
  std::vector<const Candidate*> wanted = Undecided();
  std::erase_if(wanted, [&](const Candidate* candidate) {
    const auto calls_it = [&](const Candidate& outer) { return IsLibraryOf(*candidate, outer); };
    return std::ranges::any_of(candidates_, calls_it) ||
           candidate->stats->time_ns < kYoungestMeasuredNs ||
           evidence_.now_ns - candidate->stats->moved_ns > kRecentNs + 2 * candidate->period_ns;
  });
  std::ranges::stable_partition(
      wanted, [](const Candidate* candidate) { return !candidate->stats->site.is_call(); });
  return wanted;
}

}  // namespace stepscope
