#ifndef STEPSCOPE_RENDER_NOTICES_H_
#define STEPSCOPE_RENDER_NOTICES_H_

#include <optional>
#include <string>

#include "model/notice.h"
#include "proto/events.pb.h"

namespace stepscope {

// The notice as it is recorded: its fields, cut to size, and its text.
v1::Notice Render(const Notice& notice);

// The clause that follows "windows of time, since". Nothing for a notice about something else.
std::optional<std::string> WhyWindows(const v1::Notice& notice);

}  // namespace stepscope

#endif  // STEPSCOPE_RENDER_NOTICES_H_
