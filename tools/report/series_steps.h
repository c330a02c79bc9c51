#ifndef STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_
#define STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/report/run_data.h"

namespace stepscope {

// The steps of one name.
struct SeriesSteps {
  bool has_whole_steps() const { return lengths.count() > 0; }
  int64_t median_ns() const { return lengths.QuantileNs(0.5); }

  const v1::Series& series;
  const v1::SeriesSummary& totals;
  const StepTally& tally;
  const StepLengths& lengths;  // Of whole steps.
  uint32_t bit;
};

std::vector<SeriesSteps> SplitBySeries(const RunData& run);

// "the main thread", or where the windows have followed the work: "thread 4250 (java)".
std::string ThreadOfWindows(const RunData& run, const SeriesSteps& windows);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_SERIES_STEPS_H_
