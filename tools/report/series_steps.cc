#include "tools/report/series_steps.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace stepscope {

std::vector<SeriesSteps> SplitBySeries(const RunData& run) {
  std::vector<SeriesSteps> all;
  for (const v1::Series& series : run.outline().run().series()) {
    const auto& totals = run.outline().summary().series();
    all.push_back({series, *std::ranges::find(totals, series.name(), &v1::SeriesSummary::name),
                   1U << all.size()});
  }
  for (const SeriesSteps::Entry& step : run.steps()) {
    all[step.series].all.push_back(&step);
    if (step.whole) all[step.series].by_wall.push_back(&step);
  }
  for (SeriesSteps& steps : all)
    std::ranges::stable_sort(steps.by_wall, {}, &SeriesSteps::Entry::wall_ns);
  return all;
}

std::string ThreadOfWindows(const RunData& run, const SeriesSteps& windows) {
  const v1::Report& report = run.outline();
  const int32_t tid = windows.all.empty() ? report.run().pid() : windows.all[0]->tid;
  if (std::ranges::any_of(windows.all, [&](const auto* window) { return window->tid != tid; }))
    return "the working thread";
  const auto thread = std::ranges::find(report.threads(), tid, &v1::Thread::tid);
  if (tid == report.run().pid() || thread == report.threads().end()) return "the main thread";
  return absl::StrCat("thread ", tid, " (", Printable(thread->name()), ")");
}

}  // namespace stepscope
