#include "analysis/step_explanations.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "profile/explanation.h"
#include "profile/time_tables.h"
#include "render/explanations.h"
#include "render/phrases.h"

namespace stepscope {
namespace {

// A smaller difference is within what samples can divide.
constexpr double kNoticeableShare = 0.1;

v1::StepExplanation ExplainAgainst(const ComparedStep& steps, const std::string& series,
                                   const CodePaths& paths) {
  const TimeBreakdown own = steps.time.WithoutQueueing();
  const double usual_ns = steps.usual.mean_ns();
  const double extra_ns = own.mean_ns() - usual_ns;
  const double queued_ns = steps.time.mean_ns() - own.mean_ns();
  v1::StepExplanation out;
  out.set_series(series);
  out.set_step_count(std::llround(steps.time.step_count()));
  out.set_wall_ns(std::llround(steps.time.mean_ns()));
  out.set_usual_ns(std::llround(usual_ns));
  out.set_extra_ns(std::llround(extra_ns));
  out.set_queued_ns(std::max<int64_t>(out.wall_ns() - out.usual_ns() - out.extra_ns(), 0));
  *out.mutable_reasons() = TimesByReason(steps.usual, steps.time);
  *out.mutable_functions() = TimesByFunction(steps.usual, own, paths);

  const bool differs = std::abs(extra_ns) > std::max(kNoticeableShare * usual_ns, steps.error_ns);
  const bool has_queued = queued_ns > kNoticeableShare * usual_ns;
  std::string& text = *out.mutable_text();
  absl::StrAppend(
      &text, out.step_count() == 1 ? "This step takes " : "A mean step takes ",
      Time(steps.time.mean_ns()), ". ",
      has_queued ? absl::StrCat("Without ", Time(queued_ns), " of waiting for a CPU, that is ")
                 : "That is ",
      differs
          ? absl::StrCat(Time(std::abs(extra_ns)), extra_ns > 0 ? " slower than" : " faster than")
          : "about",
      " the usual ", Time(usual_ns), ".");
  if (!differs || extra_ns < 0) return out;
  const Explanation explanation = Explain(own, steps.usual, paths);
  absl::StrAppend(&text, " It ", Predicate(explanation, paths), ".");
  AddEvidence(explanation, paths, &out);
  return out;
}

}  // namespace

std::map<uint64_t, v1::StepExplanation> ExplainSingleSteps(const RunState& state,
                                                           const RunState::Series& series) {
  std::map<uint64_t, v1::StepExplanation> by_index;
  for (const StepStream& stream : series.streams | std::views::values) {
    const StepTotals totals = stream.Totals();
    for (const auto* list : {&totals.slowest, &totals.first_chosen}) {
      for (const ComparedStep& step : *list)
        by_index[step.index] = ExplainAgainst(step, series.about.name(), state.paths());
    }
  }
  return by_index;
}

std::optional<v1::StepExplanation> ExplainChosenSteps(const RunState& state,
                                                      const RunState::Series& series) {
  ComparedStep all;
  TimeBreakdown usual_chosen;
  std::optional<ComparedStep> first;
  for (const StepStream& stream : series.streams | std::views::values) {
    const StepTotals totals = stream.Totals();
    all.time.Add(totals.chosen);
    all.usual.Add(totals.usual_unchosen);
    usual_chosen.Add(totals.usual);
    if (!totals.first_chosen.empty()) first = totals.first_chosen.front();
  }
  if (!first) return std::nullopt;
  all.usual = (all.usual.step_count() > 0 ? all.usual : usual_chosen).WithoutQueueing();
  return ExplainAgainst(all.time.step_count() == 1 ? *first : all, series.about.name(),
                        state.paths());
}

}  // namespace stepscope
