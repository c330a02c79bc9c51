#ifndef STEPSCOPE_COLLECTOR_PYTHON_LANDMARKS_H_
#define STEPSCOPE_COLLECTOR_PYTHON_LANDMARKS_H_

#include <cstdint>
#include <vector>

#include "collector/feed/watchpoint.h"
#include "collector/python/objects.h"

namespace stepscope {

// The native functions through which the interpreter fetches items: next(), and the call of a
// class's __next__. Their addresses come from objects, so they need no symbols.
std::vector<uint64_t> FetchFunctions(ObjectReader& reader, uint64_t runtime);

// The built-in functions that code names in its first statements from `unit` on, or that the Python
// functions which it names there do, such as time.time. `frame` runs it.
std::vector<uint64_t> LeadingBuiltins(ObjectReader& reader, const CodeHead& code, int32_t unit,
                                      uint64_t frame);

// What the interpreter reads as it comes to an instruction, and as it begins a call.
Watchpoint WatchpointOnInstruction(const CodeHead& code, int32_t unit);
Watchpoint WatchpointOnEntry(const CodeHead& code, const Interpreter& interpreter);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_LANDMARKS_H_
