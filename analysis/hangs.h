#ifndef STEPSCOPE_ANALYSIS_HANGS_H_
#define STEPSCOPE_ANALYSIS_HANGS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "analysis/step_references.h"
#include "analysis/step_stream.h"
#include "profile/code_paths.h"
#include "profile/thread_history.h"
#include "proto/events.pb.h"

namespace stepscope {

// How long a step of the stream may be open before it counts as hanging. Nothing if too few steps
// have ended to tell.
std::optional<int64_t> PatienceFor(const StepStream& stream);

// Takes the steps of one stream that have been open for longer than that, oldest first.
v1::Finding DescribeHang(std::span<const v1::OpenStep> steps, const StepStream& stream,
                         const StepReferences& references, const ThreadHistory& history,
                         const CodePaths& paths, int64_t now_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_HANGS_H_
