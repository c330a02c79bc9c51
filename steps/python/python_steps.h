#ifndef STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_
#define STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_

#include <memory>
#include <vector>

#include "collector/feed/subscription.h"
#include "collector/python/stack_reader.h"
#include "collector/symbols/raw_events.h"
#include "steps/boundary_source.h"
#include "steps/step_spec.h"

namespace stepscope {

// Steps in Python code: by hardware watchpoints while there are registers, and else from samples.
std::unique_ptr<BoundarySource> MakePythonSteps(std::vector<StepSpec> specs,
                                                Subscription* subscription,
                                                PythonStackReader* stacks, RawEvents* output);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PYTHON_STEPS_H_
