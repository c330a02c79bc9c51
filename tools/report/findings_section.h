#ifndef STEPSCOPE_TOOLS_REPORT_FINDINGS_SECTION_H_
#define STEPSCOPE_TOOLS_REPORT_FINDINGS_SECTION_H_

#include <string>
#include <vector>

#include "proto/findings.pb.h"
#include "tools/report/run_data.h"
#include "tools/report/series_steps.h"

namespace stepscope {

// What discovery chose as steps, and how to choose otherwise. Empty if the user chose.
std::string DiscoveredSteps(const RunData& run, const std::vector<SeriesSteps>& all);

std::string Findings(const RunData& run, const std::vector<SeriesSteps>& all);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_FINDINGS_SECTION_H_
