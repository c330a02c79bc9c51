#ifndef STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_
#define STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/report/run_data.h"

namespace stepscope {

// The steps of one name.
struct SeriesSteps {
  using Entry = RunData::StepEntry;

  const v1::Series& series;
  const v1::SeriesSummary& totals;
  uint32_t bit;
  std::vector<const Entry*> all;      // In start order.
  std::vector<const Entry*> by_wall;  // The whole ones, quickest first.

  // By nearest rank.
  const Entry& Percentile(size_t percent) const {
    return *by_wall[(by_wall.size() * percent + 99) / 100 - 1];
  }
};

std::vector<SeriesSteps> SplitBySeries(const RunData& run);

// "the main thread", or where the windows have followed the work: "thread 4250 (java)".
std::string ThreadOfWindows(const RunData& run, const SeriesSteps& windows);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_
