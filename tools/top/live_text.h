#ifndef STEPSCOPE_TOOLS_TOP_LIVE_TEXT_H_
#define STEPSCOPE_TOOLS_TOP_LIVE_TEXT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "proto/control.pb.h"

namespace stepscope {

enum class FunctionOrder : uint8_t { kByWall, kByCpu };

// By their own time. Those that have none follow, by the time with their callees.
std::vector<const v1::FunctionTime*> BusiestFunctions(const v1::LiveView& view,
                                                      FunctionOrder order);

// "Steps of train.py:42: 120 so far, median 26.2 ms", or why there are none yet.
std::string StepsLine(const v1::Progress& progress);
// "step 119: 27.1 ms (CPU 20.0 ms, blocked 7.00 ms)", under the job's own number.
std::string StepLine(const v1::Step& step);
// "sleeping in load (train.py:29)". Empty if it has not been seen yet.
std::string ThreadActivity(const v1::LiveView::Thread& thread, size_t name_width);
// The troubles of the run itself.
std::vector<std::string> Troubles(const v1::Progress& progress);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_TOP_LIVE_TEXT_H_
