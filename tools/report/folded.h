#ifndef STEPSCOPE_TOOLS_REPORT_FOLDED_H_
#define STEPSCOPE_TOOLS_REPORT_FOLDED_H_

#include <ostream>

#include "tools/report/profile.h"

namespace stepscope {

// A line for each stack of any thread: its functions from the root, joined by semicolons, then a
// space and its nanoseconds of CPU or wall time.
void WriteFolded(const Profile& profile, bool cpu_only, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_FOLDED_H_
