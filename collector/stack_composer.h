#ifndef STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_
#define STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_

#include <cstdint>
#include <span>

#include "collector/process/perf_map.h"
#include "collector/runtime/runtime.h"
#include "collector/symbols/raw_events.h"
#include "collector/unwind/unwinder.h"

namespace stepscope {

struct StackParts {
  std::span<const __u64> kernel;
  const NativeStack* native = nullptr;  // Null if the thread had no user stack.
  ManagedStack* managed = nullptr;      // Null if its process has no runtime.
};

// Puts a thread's kernel, native and managed frames into one stack, in the order of the calls.
void ComposeStack(const TargetProcess& process, PerfMap& perf_map, const StackParts& parts,
                  Runtime& runtime, int64_t time_ns, RawStack* out);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_
