#ifndef STEPSCOPE_TOOLS_REPORT_TASKS_SECTION_H_
#define STEPSCOPE_TOOLS_REPORT_TASKS_SECTION_H_

#include <string>

#include "proto/report.pb.h"

namespace stepscope {

// The asyncio tasks that have stood still in the job's own code, each with its chain of awaits.
std::string StandingTasks(const v1::Report& report);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_TASKS_SECTION_H_
