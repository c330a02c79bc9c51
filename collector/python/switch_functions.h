#ifndef STEPSCOPE_COLLECTOR_PYTHON_SWITCH_FUNCTIONS_H_
#define STEPSCOPE_COLLECTOR_PYTHON_SWITCH_FUNCTIONS_H_

#include <cstdint>

#include "collector/bpf/python_records.h"
#include "collector/python/objects.h"

namespace stepscope {

// The native functions that a thread runs as it changes tasks or greenlets. They are found through
// Python's objects, so they need no symbols. Each is zero until its module has been imported.

// The one that steps the iterator of an asyncio future. An await runs it as it suspends its task,
// and again as the task wakes up, with the whole await chain on the stack. That holds for any event
// loop.
uint64_t FindAwaitFunction(ObjectReader& reader, uint64_t runtime);
// Tells those two hits apart.
bool IsWakeUp(const python_record& hit, int minor);

// greenlet.switch. It runs on the stack that is being left, and takes the greenlet that comes next.
uint64_t FindGreenletSwitch(ObjectReader& reader, uint64_t runtime);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_SWITCH_FUNCTIONS_H_
