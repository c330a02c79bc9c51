#include "analysis/usual_steps.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "render/explanations.h"
#include "render/phrases.h"
#include "render/reasons.h"

namespace stepscope {
namespace {

constexpr double kBottleneckShare = 0.2;
// A healthy PyTorch job on the CPU spends up to a sixth of its time on page faults.
constexpr double kPageFaultShare = 0.25;
// A healthy job has no memory pressure at all, and need not wait for its GPU in each step.
constexpr double kAvoidableShare = 0.05;
// A thread that works for less of a window only ticks.
constexpr double kWorkingShare = 0.05;

Explanation ExplainReasons(const TimeBreakdown& usual, const std::set<v1::Reason>& reasons,
                           const CodePaths& paths) {
  return Explain(usual.Only([&](const TimeUse& use) { return reasons.contains(use.own.reason); }),
                 TimeBreakdown(), paths);
}

// A job's own work, sleeps and awaits are what it was written to do. But windows average away the
// stalls of a fast loop, so there the sleeps of a working thread count.
bool IsLoss(const Explanation& explanation, const TimeBreakdown& usual, bool are_windows) {
  const v1::Reason reason = explanation.own.reason;
  if (reason == v1::REASON_CPU ||
      (reason == v1::REASON_OTHER_WAIT && explanation.root().sites.empty()))
    return false;
  if (!are_windows)
    return (reason != v1::REASON_SLEEP && reason != v1::REASON_AWAIT) || explanation.cause;
  const double work_ns =
      usual.Only([](const TimeUse& use) { return IsWork(use.own.reason); }).mean_ns();
  return !explanation.may_be_idle() && (reason != v1::REASON_SLEEP || explanation.cause ||
                                        work_ns >= kWorkingShare * usual.mean_ns());
}

double ShareOfABottleneck(v1::Reason reason, bool forces_synchronisation) {
  if (reason == v1::REASON_PAGE_FAULT) return kPageFaultShare;
  return IsMemoryPressure(reason) || forces_synchronisation ? kAvoidableShare : kBottleneckShare;
}

// A thread can wait for one cause in several ways, as for the GIL and for a result.
std::vector<std::set<v1::Reason>> ReasonsByCause(const TimeBreakdown& usual, const CodePaths& paths,
                                                 bool are_windows) {
  std::vector<std::set<v1::Reason>> sets;
  std::vector<FunctionId> causes;
  for (const auto& [reason, ns] : Explain(usual, TimeBreakdown(), paths).reasons) {
    const Explanation alone = ExplainReasons(usual, {reason}, paths);
    if (!IsLoss(alone, usual, are_windows)) continue;
    const FunctionId cause =
        alone.cause ? CulpritSite(alone, paths).value_or(CodeSite()).function : 0;
    const auto known = cause == 0 ? causes.end() : std::ranges::find(causes, cause);
    if (known != causes.end()) {
      sets[known - causes.begin()].insert(reason);
    } else {
      sets.push_back({reason});
      causes.push_back(cause);
    }
  }
  return sets;
}

v1::Finding PartOfUsual(v1::Finding::Kind kind, const StepTotals& totals,
                        const Explanation& explanation, double part_ns, const CodePaths& paths,
                        bool are_windows) {
  const double usual_ns = totals.usual.mean_ns();
  v1::Finding finding;
  finding.set_kind(kind);
  finding.set_step_count(std::llround(totals.usual.step_count()));
  finding.set_typical_ns(std::llround(usual_ns));
  finding.set_extra_ns(std::llround(part_ns));
  finding.set_total_ns(std::llround(part_ns * totals.usual.step_count()));
  finding.set_text(absl::StrCat("A usual ", are_windows ? "window" : "step", " takes ",
                                Time(usual_ns), " on average. For ", Time(part_ns), " of that (",
                                Share(part_ns, usual_ns), ")"));
  AddExplanation(explanation, paths, &finding, are_windows ? " the thread" : " it");
  return finding;
}

}  // namespace

std::vector<ExplainedFinding> FindBottlenecks(const StepTotals& totals, const WorkerLoad& workers,
                                              const GpuUse& gpus, const CodePaths& paths,
                                              bool are_windows) {
  std::vector<ExplainedFinding> found;
  const TimeBreakdown usual = totals.usual.WithoutQueueing();
  for (const std::set<v1::Reason>& reasons : ReasonsByCause(usual, paths, are_windows)) {
    const Explanation explanation = ExplainReasons(usual, reasons, paths);
    const std::optional<CodeSite> line = CulpritSite(explanation, paths);
    const bool synchronises = !are_windows && explanation.own.reason == v1::REASON_DEVICE && line &&
                              gpus.Synchronises(usual, *line, paths);
    if (explanation.extra_ns <
        ShareOfABottleneck(explanation.own.reason, synchronises) * totals.usual.mean_ns())
      continue;
    v1::Finding finding = PartOfUsual(v1::Finding::KIND_BOTTLENECK, totals, explanation,
                                      explanation.extra_ns, paths, are_windows);
    finding.set_id(absl::StrCat("bottleneck/", NameOf(explanation.own.reason)));
    // A library polls for all that its workers do, of which the finding names only a part.
    if (explanation.cause && explanation.own.reason == v1::REASON_SLEEP)
      finding.set_total_ns(std::llround(explanation.cause->extra_ns * totals.usual.step_count()));
    *finding.mutable_text() += workers.Verdict(explanation, paths);
    finding.set_advice(AdviceFor(explanation, paths));
    if (explanation.own.reason == v1::REASON_DEVICE) {
      const uint64_t waits =
          std::llround(totals.all.PerStep(static_cast<double>(totals.device_waits)));
      absl::StrAppend(finding.mutable_text(),
                      synchronises ? " That line forces a synchronisation." : "", " Samples show ",
                      Plural(std::max<uint64_t>(waits, 1), "such wait"), " in each step.");
    }
    found.push_back({std::move(finding), explanation});
  }
  return found;
}

std::optional<v1::Finding> FindTypical(const StepTotals& totals, const CodePaths& paths,
                                       bool are_windows) {
  const TimeBreakdown usual = totals.usual.WithoutQueueing();
  const Explanation all = Explain(usual, TimeBreakdown(), paths);
  if (all.own.sites.empty() || (are_windows && !IsWork(all.own.reason))) return std::nullopt;
  const double part_ns = all.own.main_site_ns > 0 ? all.own.main_site_ns : all.own.extra_ns;
  std::set<v1::Reason> reasons = {all.own.reason};
  if (WithFaultsAsCpu(all.own.reason) == v1::REASON_CPU)
    reasons = {v1::REASON_CPU, v1::REASON_PAGE_FAULT};
  v1::Finding finding =
      PartOfUsual(v1::Finding::KIND_TYPICAL, totals, ExplainReasons(usual, reasons, paths), part_ns,
                  paths, are_windows);
  finding.set_id("typical");
  finding.set_advice(AdviceFor(all, paths));
  return finding;
}

}  // namespace stepscope
