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
                   run.tallies().at(series.name()), run.LengthsOf(series.name()),
                   1U << all.size()});
  }
  return all;
}

std::string ThreadOfWindows(const RunData& run, const SeriesSteps& windows) {
  const v1::Report& report = run.outline();
  const std::set<int32_t>& tids = windows.tally.window_threads;
  if (tids.size() > 1) return "the working thread";
  const int32_t tid = tids.empty() ? report.run().pid() : *tids.begin();
  const auto thread = std::ranges::find(report.threads(), tid, &v1::Thread::tid);
  if (tid == report.run().pid() || thread == report.threads().end()) return "the main thread";
  return absl::StrCat("thread ", tid, " (", Printable(thread->name()), ")");
}

}  // namespace stepscope
