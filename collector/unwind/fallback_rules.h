#ifndef STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_
#define STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_

#include <cstdint>

#include "collector/elf/module.h"
#include "collector/unwind/libunwind_engine.h"

namespace stepscope {

// The rule for an address that .eh_frame does not cover: from Go's table, from being the program's
// entry, or from the function's instructions.
UnwindRule FallbackRuleAt(const Module& module, uint64_t address);

// How far above the stack pointer the caller's lies, by the function's instructions. Zero if they
// do not tell, as after alloca.
int32_t FrameBytesFromCode(const Module& module, uint64_t address);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_
