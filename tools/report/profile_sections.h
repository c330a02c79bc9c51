#ifndef STEPSCOPE_TOOLS_REPORT_PROFILE_SECTIONS_H_
#define STEPSCOPE_TOOLS_REPORT_PROFILE_SECTIONS_H_

#include <string>

#include "tools/report/series_steps.h"

namespace stepscope {

// The parts of the text report that come from the samples. Each is empty if it has nothing to say.
std::string WhereTimeWent(const RunData& run, const SeriesSteps& steps);
std::string CpuOutsideSteps(const RunData& run, bool only_windows);
std::string Threads(const RunData& run);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_PROFILE_SECTIONS_H_
