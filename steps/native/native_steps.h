#ifndef STEPSCOPE_STEPS_NATIVE_NATIVE_STEPS_H_
#define STEPSCOPE_STEPS_NATIVE_NATIVE_STEPS_H_

#include <memory>
#include <vector>

#include "collector/observer_context.h"
#include "steps/boundary_source.h"
#include "steps/pinned_loops.h"
#include "steps/step_spec.h"

namespace stepscope {

// Steps from native functions and lines, by uprobes on their entries and return instructions, on
// their callers where they make tail calls, and on the start of exception handlers. Where there
// can be no probes, from samples.
// `loops` may be null.
std::unique_ptr<BoundarySource> MakeNativeSteps(std::vector<StepSpec> specs,
                                                const ObserverContext& context, PinnedLoops* loops);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_NATIVE_STEPS_H_
