#ifndef STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_
#define STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_

#include <cstdint>
#include <memory>

#include "collector/feed/subscription.h"
#include "collector/python/stack_reader.h"
#include "collector/symbols/raw_events.h"
#include "steps/boundary_source.h"
#include "steps/series_names.h"

namespace stepscope {

// Finds the steps of a job whose user has named none: its loop, or its child processes. It has the
// events held back until it knows what to cut among them.
//
// It leaves alone the threads whose code names its steps. `series` must outlive it.
std::unique_ptr<BoundarySource> MakeDiscovery(int32_t root_pid, SeriesNames* series,
                                              Subscription* subscription, PythonStackReader* python,
                                              RawEvents* output);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_DISCOVERY_H_
