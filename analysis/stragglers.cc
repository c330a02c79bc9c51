#include "analysis/stragglers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "analysis/pace_history.h"
#include "analysis/rank_lateness.h"
#include "analysis/step_references.h"
#include "base/clock.h"
#include "base/text.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

constexpr size_t kMaxStragglers = 3;
// An episode reaches over the spans in which the rank is at least this late, as shares of a step
// and of its lateness where the episode was found. The second sets a new cause apart from an old.
constexpr double kStillLateShare = 0.06;
constexpr double kStillLateRatio = 1.0 / 3;
// Stretches are cut where steps stand out, so chance favours a short one. An episode of under half
// of the steps must be later than a steady straggler, and beyond this many standard errors.
constexpr double kEpisodeShare = 0.2;
constexpr double kEpisodeErrors = 4;
// It must also have cost this much time, or this share of all that was compared.
constexpr double kEpisodeCostNs = kSecond;
constexpr double kEpisodeCostShare = 0.05;
// One that is over is forgotten once its cost is less than this share of the time since it began.
constexpr double kRememberedShare = 0.03;

using SpanRange = AlignedPaces::SpanRange;

int64_t RoundedAmount(double value) { return std::llround(std::clamp(value, 0.0, 9e18)); }

v1::Finding Straggler(const v1::Pace& pace, const std::string& id, const v1::Pace::Part* part) {
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_STRAGGLER);
  finding.set_id(absl::StrCat("straggler/", id));
  finding.set_series(pace.series());
  finding.set_rank(pace.rank());
  finding.set_run_id(pace.run_id());
  finding.set_typical_ns(pace.wall_ns());
  if (part == nullptr) return finding;
  finding.set_reason(part->activity().reason());
  *finding.add_chain() = part->activity();
  finding.set_advice(IsQueueing(finding.reason())
                         ? "Give that rank as much CPU as the others have."
                         : "Share that work evenly among the ranks, or make it quicker.");
  return finding;
}

// Finds the steps in a row during which one rank is late. It starts from a span in which that rank
// is the latest, and reaches out both ways for as long as that adds more lateness than it dilutes.
class EpisodeFinder {
 public:
  explicit EpisodeFinder(const AlignedPaces* aligned) : aligned_(*aligned) {
    for (size_t i = 0; i < aligned_.span_count(); ++i) {
      Span& span = spans_.emplace_back();
      const std::vector<MeanStep>& steps = aligned_.InSpan(i);
      if (steps.size() < 2) continue;
      span.step_count = aligned_.StepsIn(i);
      for (const MeanStep& step : steps) {
        span.late_ns[step.pace] = 0;
        span.step_ns += step.wall_ns / static_cast<double>(steps.size());
      }
      const std::vector<Lateness> late = FindLateRanks(steps);
      for (const Lateness& one : late) span.late_ns[one.step->pace] = one.ns;
      if (late[0].is_much()) span.latest = late[0].step->pace;
    }
  }

  std::vector<v1::Finding> Find() const {
    std::vector<v1::Finding> found;
    std::set<const v1::Pace*> named;
    std::vector<bool> is_told(spans_.size());
    for (const size_t start : Starts()) {
      const v1::Pace* pace = spans_[start].latest;
      if (is_told[start] || named.contains(pace) || found.size() == kMaxStragglers) continue;
      const SpanRange range{Reach(start, -1), Reach(start, 1)};
      std::optional<v1::Finding> finding = Judge(pace, range);
      if (!finding) continue;
      found.push_back(*std::move(finding));
      named.insert(pace);
      for (size_t i = range.first; i <= range.last; ++i) is_told[i] = true;
    }
    // A small, steady lead can be lost in each span's noise.
    if (found.empty() && !spans_.empty()) {
      if (std::optional<v1::Finding> finding = Judge(nullptr, WithMostRanks()))
        found.push_back(*std::move(finding));
    }
    std::ranges::stable_sort(found, {}, &v1::Finding::is_over);
    return found;
  }

 private:
  struct Span {
    std::map<const v1::Pace*, double> late_ns;  // Of each rank that is compared there.
    const v1::Pace* latest = nullptr;           // Null if none is late enough to be named.
    double step_count = 0;
    double step_ns = 0;
  };

  // The present comes first, and then what has cost most.
  std::vector<size_t> Starts() const {
    std::vector<size_t> starts;
    for (size_t i = 0; i < spans_.size(); ++i) {
      if (spans_[i].latest != nullptr) starts.push_back(i);
    }
    std::ranges::stable_sort(starts, std::greater(), [this](size_t i) {
      const Span& span = spans_[i];
      return std::pair(StepsIn(span.latest, i + 1, spans_.size()) < PaceHistory::kShortestStretch,
                       span.late_ns.at(span.latest) * span.step_count);
    });
    return starts;
  }

  SpanRange WithMostRanks() const {
    const auto rank_count = [](const Span& span) { return span.late_ns.size(); };
    const auto first = std::ranges::max_element(spans_, {}, rank_count);
    const auto last = std::ranges::max_element(spans_.rbegin(), spans_.rend(), {}, rank_count);
    return {static_cast<size_t>(first - spans_.begin()),
            static_cast<size_t>(spans_.rend() - last - 1)};
  }

  size_t Reach(size_t start, int direction) const {
    const v1::Pace* pace = spans_[start].latest;
    const double least_ns = kStillLateRatio * spans_[start].late_ns.at(pace);
    std::pair<double, size_t> best{0, start};
    double sum = 0;
    for (size_t i = start + direction; i < spans_.size(); i += direction) {
      const Span& span = spans_[i];
      const auto late = span.late_ns.find(pace);
      if (late == span.late_ns.end()) continue;
      sum += span.step_count * (late->second - std::max(least_ns, kStillLateShare * span.step_ns));
      if (sum > best.first) best = {sum, i};
    }
    return best.second;
  }

  // Those in which the rank was compared, from the span `begin` up to the span `end`.
  double StepsIn(const v1::Pace* pace, size_t begin, size_t end) const {
    double count = 0;
    for (size_t i = begin; i < end; ++i)
      count += spans_[i].late_ns.contains(pace) ? spans_[i].step_count : 0;
    return count;
  }

  double TimeFrom(size_t begin) const {
    double ns = 0;
    for (size_t i = begin; i < spans_.size(); ++i) ns += spans_[i].step_count * spans_[i].step_ns;
    return ns;
  }

  bool IsBeyondChance(const Lateness& late, std::span<const MeanStep> steps,
                      SpanRange range) const {
    const double count = late.step->step_count;
    if (2 * count >= StepsIn(late.step->pace, 0, spans_.size())) return true;
    double scatter_ns = 0;
    for (const MeanStep& step : steps)
      scatter_ns +=
          static_cast<double>(step.pace->scatter_ns()) / static_cast<double>(steps.size());
    return std::round(count) >= PaceHistory::kShortestStretch &&
           late.ns >= std::max(kEpisodeShare * late.others_step_ns,
                               kEpisodeErrors * scatter_ns / std::sqrt(count)) &&
           late.ns * count >= std::max(std::min(kEpisodeCostNs, kEpisodeCostShare * TimeFrom(0)),
                                       kRememberedShare * TimeFrom(range.first));
  }

  // Without a pace, it takes whichever rank is the latest over the range.
  std::optional<v1::Finding> Judge(const v1::Pace* pace, SpanRange range) const {
    const std::vector<MeanStep> steps = aligned_.Over(range);
    std::vector<Lateness> late = FindLateRanks(steps);
    const auto own = std::ranges::find_if(
        late, [=](const Lateness& one) { return pace == nullptr || one.step->pace == pace; });
    if (own == late.end() || !own->is_much() || !IsBeyondChance(*own, steps, range))
      return std::nullopt;
    v1::Finding finding = Describe(*own, LargestExcess(*own->step, steps), range);
    late.erase(own);
    std::vector<int64_t> also;
    also.reserve(late.size());
    for (const Lateness& one : late) also.push_back(one.step->pace->rank());
    std::ranges::sort(also);
    if (!also.empty()) {
      absl::StrAppend(finding.mutable_text(), " Nearly as late: ", Numbered("rank", "ranks", also),
                      ".");
    }
    return finding;
  }

  std::string NameOfStep(const v1::StepNumber& step) const {
    if (!step.has_job_index())
      return absl::StrCat(step.has_rank_index() ? step.rank_index() : step.index());
    if (!aligned_.numbers_restart()) return absl::StrCat(step.job_index());
    return absl::StrCat(step.job_index(), " of outer pass ", step.outer_index());
  }

  // The words that open the text of an episode, which are none for a steady straggler.
  std::string AddSteps(const MeanStep& own, SpanRange range, v1::Finding* finding) const {
    const v1::Pace& pace = *own.pace;
    finding->set_is_over(StepsIn(&pace, range.last + 1, spans_.size()) >=
                         PaceHistory::kShortestStretch);
    const bool has_begun = StepsIn(&pace, 0, range.first) >= PaceHistory::kShortestStretch;
    if (pace.has_no_steps()) {
      const std::string time = Time(static_cast<double>(finding->step_count()) * kSecond);
      return finding->is_over() ? "For " + time + ", "
             : has_begun        ? "For the last " + time + ", "
                                : "";
    }
    const v1::StepNumber* first = has_begun ? aligned_.FirstStepOf(pace, range) : nullptr;
    const v1::StepNumber* last = finding->is_over() ? aligned_.LastStepOf(pace, range) : nullptr;
    // A run's first step warms up, so a steady straggler is shown by a later one.
    if (own.stretch != nullptr)
      ListSteps({first != nullptr ? first : &own.stretch->last(), 1}, finding);
    if (first != nullptr && last != nullptr)
      return absl::StrCat("From step ", NameOfStep(*first), " to step ", NameOfStep(*last), ", ");
    if (last != nullptr) return absl::StrCat("Up to step ", NameOfStep(*last), ", ");
    if (finding->is_over())
      return absl::StrCat("In ", Plural(finding->step_count(), "earlier step"), ", ");
    if (first != nullptr) return absl::StrCat("From step ", NameOfStep(*first), " on, ");
    return has_begun ? absl::StrCat("In the last ", Plural(finding->step_count(), "step"), ", ")
                     : "";
  }

  v1::Finding Describe(const Lateness& late, PartExcess excess, SpanRange range) const {
    const MeanStep& own = *late.step;
    const int32_t rank = own.pace->rank();
    if (excess.part != nullptr && own.stretch != nullptr && own.stretch->has_grown() &&
        own.stretch->grown().key() == excess.part->key())
      excess.part = &own.stretch->grown();
    v1::Finding finding = Straggler(*own.pace, absl::StrCat(rank), excess.part);
    finding.set_step_count(RoundedAmount(own.step_count));
    finding.set_typical_ns(RoundedAmount(own.wall_ns));
    finding.set_extra_ns(RoundedAmount(late.ns));
    finding.set_total_ns(RoundedAmount(late.ns * own.step_count));
    std::string text = AddSteps(own, range, &finding);
    const bool in_seconds = own.pace->has_no_steps();
    if (late.is_awaited) {
      absl::StrAppend(
          &text, "the other ranks wait for rank ", rank, ", ", Time(late.ns),
          in_seconds ? " of each second" : " of a mean step of " + Time(late.others_step_ns), ".");
    } else {
      absl::StrAppend(&text, "rank ", rank, "'s mean step is ", Time(late.ns),
                      " longer than the other ranks' ", Time(late.others_step_ns), ".");
    }
    if (excess.part != nullptr) {
      absl::StrAppend(&text, " It ", excess.part->text(), ". That takes it ", Time(excess.ns),
                      " longer in each ", in_seconds ? "second" : "step", " than the others.");
      finding.mutable_chain(0)->set_wall_ns(RoundedAmount(excess.ns));
    }
    finding.set_text(Capitalized(text) + (finding.is_over() ? " It has caught up since." : ""));
    return finding;
  }

  const AlignedPaces& aligned_;
  std::vector<Span> spans_;
};

std::optional<v1::Finding> FindLateAtTimes(const Paces& paces) {
  std::vector<int64_t> ranks;
  uint64_t late = 0;
  double late_ns = 0;
  for (const v1::Pace* pace : paces) {
    if (pace->late_count() == 0) continue;
    ranks.push_back(pace->rank());
    late += pace->late_count();
    late_ns += static_cast<double>(pace->late_ns());
  }
  // If all are late at once, as for a checkpoint, none is held up.
  if (late == 0 || std::ranges::max(paces, {}, &v1::Pace::held_up_count)->held_up_count() == 0)
    return std::nullopt;
  const v1::Pace& worst = *std::ranges::max(paces, {}, &v1::Pace::late_ns);
  v1::Finding finding = Straggler(worst, "at times", &worst.late_part());
  ListSteps(std::vector(worst.late_steps().begin(), worst.late_steps().end()), &finding);
  finding.set_step_count(late);
  finding.set_total_ns(RoundedAmount(late_ns));
  finding.set_extra_ns(RoundedAmount(late_ns / static_cast<double>(late)));
  finding.set_text(absl::StrCat(
      "In ", Plural(late, "step"), " the other ranks wait ", FormatDuration(finding.extra_ns()),
      " for ", ranks.size() == 1 ? "" : "one of ", Numbered("rank", "ranks", ranks), ". ",
      ranks.size() == 1 ? "It " : absl::StrCat("Most of all for rank ", worst.rank(), ", which "),
      worst.late_part().text(), "."));
  return finding;
}

}  // namespace

std::vector<v1::Finding> FindStragglers(const Paces& paces, const AlignedPaces& aligned) {
  std::vector<v1::Finding> found = EpisodeFinder(&aligned).Find();
  std::optional<v1::Finding> at_times = FindLateAtTimes(paces);
  if (!at_times) return found;
  // Slow steps raise a mean too, and a few of them in a row are also a short episode.
  const auto twin = std::ranges::find_if(found, [&](const v1::Finding& episode) {
    return episode.rank() == at_times->rank() &&
           WithFaultsAsCpu(episode.reason()) == WithFaultsAsCpu(at_times->reason()) &&
           at_times->total_ns() >= episode.total_ns() / 3 * 2 &&
           episode.total_ns() >= at_times->total_ns() / 3 * 2;
  });
  if (twin != found.end() && 2 * at_times->step_count() > twin->step_count()) return found;
  if (twin != found.end()) found.erase(twin);
  found.push_back(*std::move(at_times));
  return found;
}

}  // namespace stepscope
