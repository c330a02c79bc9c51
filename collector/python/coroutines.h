#ifndef STEPSCOPE_COLLECTOR_PYTHON_COROUTINES_H_
#define STEPSCOPE_COLLECTOR_PYTHON_COROUTINES_H_

#include <cstdint>
#include <vector>

#include "collector/bpf/python_records.h"
#include "collector/python/objects.h"

namespace stepscope {

// Whether a call of `code` that was seen at this address has not ended. A later call of the same
// code may have taken its place.
bool IsFrameLive(ObjectReader& reader, uint64_t frame, const CodeHead& code);

// A suspended coroutine's frame and those of all that it awaits, outermost first and without
// fingerprints. Empty if one of them is running, or has not begun.
std::vector<python_frame> AwaitChainOf(ObjectReader& reader, uint64_t coroutine);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_COROUTINES_H_
