#ifndef STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_
#define STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_

#include <string>

#include "proto/events.pb.h"

namespace stepscope {

// "ok", "failed: exception", "unfinished", with any doubts about it.
std::string StatusText(const v1::Step& step);

// One step in full.
std::string StepDetail(const v1::Step& step, const v1::Run& run, const std::string& explanation);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_
