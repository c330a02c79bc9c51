#ifndef STEPSCOPE_COLLECTOR_OBSERVER_CONTEXT_H_
#define STEPSCOPE_COLLECTOR_OBSERVER_CONTEXT_H_

#include "collector/feed/subscription.h"
#include "collector/probes/debug_registers.h"
#include "collector/python/python_runtime.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// The parts of a collector that its observer may use. They outlive the observer.
struct ObserverContext {
  Subscription* subscription = nullptr;
  DebugRegisters* registers = nullptr;
  PythonRuntime* python = nullptr;
  RawEvents* output = nullptr;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_OBSERVER_CONTEXT_H_
