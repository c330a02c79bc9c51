#include "tools/report/series_steps.h"

#include <algorithm>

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

}  // namespace stepscope
