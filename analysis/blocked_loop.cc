#include "analysis/blocked_loop.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "analysis/step_references.h"
#include "analysis/step_totals.h"
#include "base/text.h"
#include "profile/explanation.h"
#include "render/explanations.h"
#include "render/phrases.h"
#include "render/step_names.h"

namespace stepscope {
namespace {

// A first request often imports something, and one pause may be the host's.
constexpr double kShortestBlockedNs = 200 * kMillisecond;

}  // namespace

void BlockedLoop::Add(const v1::Step& step, const StepBreakdown& breakdown) {
  ++step_count_;
  if (step.longest_run_ns() - step.boundary_error_ns() < kLongRunNs) return;
  running_.Add(breakdown.time.Only(
      [](const TimeUse& use) { return !IsSuspended(use.own.reason) && !use.lacks_cpu(); }));
  runs_ns_ += static_cast<double>(step.longest_run_ns());
  if (first_steps_.size() < StepTotals::kMaxIndexes) first_steps_.push_back(NumberOf(step));
}

std::optional<v1::Finding> BlockedLoop::Find(const CodePaths& paths) const {
  if (runs_ns_ < kShortestBlockedNs) return std::nullopt;
  v1::Finding finding;
  finding.set_kind(v1::Finding::KIND_BLOCKED_LOOP);
  finding.set_id("blocked-loop");
  ListSteps(first_steps_, &finding);
  finding.set_step_count(std::llround(running_.step_count()));
  finding.set_extra_ns(std::llround(running_.PerStep(runs_ns_)));
  finding.set_total_ns(std::llround(runs_ns_));
  finding.set_text(
      absl::StrCat("In ", FormatCount(finding.step_count()), " of ", Plural(step_count_, "request"),
                   ", the handler blocks the event loop for about ",
                   FormatDuration(finding.extra_ns()), ", which delays all other requests."));
  AddExplanation(Explain(running_, TimeBreakdown(), paths), paths, &finding);
  if (finding.has_culprit()) finding.set_advice(AdviceOnBlockedLoop(finding.culprit().function()));
  return finding;
}

}  // namespace stepscope
