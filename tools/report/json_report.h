#ifndef STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_
#define STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_

#include <cstdint>
#include <optional>
#include <ostream>

#include "tools/report/run_data.h"

namespace stepscope {

// A stepscope.v1.Report, with a step on each line. With `step_index`, only the steps that have it.
void WriteJsonReport(const RunData& run, std::optional<uint64_t> step_index, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_JSON_REPORT_H_
