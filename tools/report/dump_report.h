#ifndef STEPSCOPE_TOOLS_REPORT_DUMP_REPORT_H_
#define STEPSCOPE_TOOLS_REPORT_DUMP_REPORT_H_

#include <string>

#include "proto/dump.pb.h"

namespace stepscope {

std::string DumpReport(const v1::Dump& dump);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_DUMP_REPORT_H_
