#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_

#include <memory>
#include <vector>

#include "collector/observer_context.h"
#include "steps/boundary_source.h"
#include "steps/pinned_loops.h"
#include "steps/python/track_source.h"
#include "steps/step_spec.h"

namespace stepscope {

// Steps in Python code: by hardware watchpoints while there are registers, and else from samples.
// Without `loops`, a loop's header is a line like any other. Without `tracks`, a coroutine's passes
// are its thread's.
std::unique_ptr<BoundarySource> MakePythonSteps(std::vector<StepSpec> specs,
                                                const ObserverContext& context, PinnedLoops* loops,
                                                TrackSource* tracks);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_
