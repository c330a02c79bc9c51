#ifndef STEPSCOPE_COLLECTOR_STEPS_NATIVE_STEPS_H_
#define STEPSCOPE_COLLECTOR_STEPS_NATIVE_STEPS_H_

#include <memory>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/steps/boundary_source.h"
#include "collector/steps/step_spec.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Steps from native functions and lines, by uprobes on their entries and return instructions, on
// their callers where they make tail calls, and on the start of exception handlers. Where there
// can be no probes, from samples.
std::unique_ptr<BoundarySource> MakeNativeSteps(std::vector<StepSpec> specs,
                                                Subscription* subscription, RawEvents* output);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_STEPS_NATIVE_STEPS_H_
