#ifndef STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_
#define STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_

#include <string>

#include "proto/events.pb.h"

namespace stepscope {

// "ok", "failed: exception", "unfinished", with any doubts about it.
std::string StatusText(const v1::Step& step);

// The function that best accounts for a step being slower than a typical one, with the difference:
// "+60.1 ms in save_checkpoint()". Empty if the step is not much slower.
std::string ExtraTime(const v1::Step& step, const v1::Step& typical);

// One step in full.
std::string StepDetail(const v1::Step& step, const v1::Run& run);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_REPORT_STEP_DETAIL_H_
