#ifndef STEPSCOPE_STEPS_NAMED_NAMED_STEPS_H_
#define STEPSCOPE_STEPS_NAMED_NAMED_STEPS_H_

#include <memory>

#include "collector/symbols/raw_events.h"
#include "steps/boundary_source.h"
#include "steps/series_names.h"

namespace stepscope {

// Asks the recorded processes for their marks, and makes steps of them: a series for each name.
// `series` must outlive it.
std::unique_ptr<BoundarySource> MakeNamedSteps(SeriesNames* series, RawEvents* output);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NAMED_NAMED_STEPS_H_
