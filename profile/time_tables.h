#ifndef STEPSCOPE_PROFILE_TIME_TABLES_H_
#define STEPSCOPE_PROFILE_TIME_TABLES_H_

#include <vector>

#include "profile/code_paths.h"
#include "profile/time_breakdown.h"
#include "proto/findings.pb.h"

namespace stepscope {

// Two mean steps side by side. The largest change comes first.
using TimeTable = google::protobuf::RepeatedPtrField<v1::Difference::Row>;
TimeTable TimesByReason(const TimeBreakdown& before, const TimeBreakdown& after);
TimeTable TimesByFunction(const TimeBreakdown& before, const TimeBreakdown& after,
                          const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_TIME_TABLES_H_
