#ifndef STEPSCOPE_TOOLS_REPORT_TEXT_REPORT_H_
#define STEPSCOPE_TOOLS_REPORT_TEXT_REPORT_H_

#include <string>

#include "tools/report/run_data.h"

namespace stepscope {

// The report that people see first.
std::string TextReport(const RunData& run);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_TEXT_REPORT_H_
