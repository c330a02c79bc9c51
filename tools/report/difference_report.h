#ifndef STEPSCOPE_TOOLS_REPORT_DIFFERENCE_REPORT_H_
#define STEPSCOPE_TOOLS_REPORT_DIFFERENCE_REPORT_H_

#include <string>

#include "proto/findings.pb.h"

namespace stepscope {

// What `stepscope diff` prints.
std::string DifferenceReport(const v1::Difference& difference, const std::string& before_name,
                             const std::string& after_name);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_DIFFERENCE_REPORT_H_
