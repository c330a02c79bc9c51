#ifndef STEPSCOPE_TOOLS_REPORT_NOTES_H_
#define STEPSCOPE_TOOLS_REPORT_NOTES_H_

#include <string>
#include <vector>

#include "tools/report/series_steps.h"

namespace stepscope {

// The part of the text report that says what is missing or doubtful. Empty if nothing is.
std::string Notes(const RunData& run, const std::vector<SeriesSteps>& all);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_NOTES_H_
