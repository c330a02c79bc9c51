#include "tools/top/live_text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "profile/quantiles.h"
#include "proto/batch.h"
#include "proto/summary.h"
#include "render/reasons.h"
#include "tools/report/table.h"

namespace stepscope {

std::vector<const v1::FunctionTime*> BusiestFunctions(const v1::LiveView& view,
                                                      FunctionOrder order) {
  const auto times = [order](const v1::FunctionTime* function) {
    return order == FunctionOrder::kByCpu
               ? std::pair(function->self_cpu_ns(), function->cpu_ns())
               : std::pair(function->self_wall_ns(), function->wall_ns());
  };
  std::vector<const v1::FunctionTime*> functions;
  for (const v1::FunctionTime& function : view.functions()) {
    if (times(&function).second > 0) functions.push_back(&function);
  }
  std::ranges::sort(functions, [&](const auto* one, const auto* other) {
    return times(one) != times(other) ? times(one) > times(other) : one->name() < other->name();
  });
  return functions;
}

std::string StepsLine(const v1::Progress& progress) {
  const v1::SeriesSummary* series = MainSeries(progress.summary());
  if (series == nullptr) return "Steps: none has ended yet";
  if (series->kind() == v1::Series::KIND_WINDOW)
    return series->discovered() ? "Steps: no loop has been found yet, so they are windows of 1 s"
                                : "Steps: windows of time";
  std::vector<double> lengths;
  for (const v1::Step& step : progress.live().steps()) {
    if (IsWhole(step)) lengths.push_back(static_cast<double>(step.wall_ns()));
  }
  return absl::StrCat(
      "Steps of ", Shorten(series->name(), 32), ": ", FormatCount(series->step_count()), " so far",
      series->failed_count() == 0 ? "" : absl::StrCat(", ", series->failed_count(), " failed"),
      lengths.empty() ? ""
                      : absl::StrCat(", recent median ",
                                     FormatDuration(static_cast<int64_t>(Median(lengths)))));
}

std::string StepLine(const v1::Step& step) {
  return absl::StrCat(
      "step ", step.has_job_index() ? absl::StrCat(step.job_index()) : absl::StrCat(step.index()),
      ": ", FormatDuration(step.wall_ns()), " (CPU ", FormatDuration(step.cpu_ns()), ", run queue ",
      FormatDuration(step.run_queue_ns()), ", blocked ", FormatDuration(step.blocked_ns()), ")",
      step.status() == v1::STATUS_FAILED ? ", failed"
      : IsWhole(step)                    ? ""
                                         : ", seen in part");
}

std::string ThreadActivity(const v1::LiveView::Thread& thread, size_t name_width) {
  if (!thread.has_place()) return "";
  const v1::Place& place = thread.place();
  const std::string where = Place(place.file(), place.line(), place.module());
  return absl::StrCat(thread.stopped()                    ? "stopped"
                      : thread.reason() == v1::REASON_CPU ? "running"
                                                          : VerbOf(thread.reason()),
                      " in ", Shorten(place.function(), name_width),
                      where.empty() ? "" : " (" + where + ")");
}

std::vector<std::string> Troubles(const v1::Progress& progress) {
  std::vector<std::string> troubles;
  if (!progress.pending().empty()) troubles.push_back("Still waiting for " + progress.pending());
  if (!progress.export_problem().empty()) troubles.push_back(progress.export_problem());
  return troubles;
}

}  // namespace stepscope
