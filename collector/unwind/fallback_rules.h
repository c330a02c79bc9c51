#ifndef STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_
#define STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/recent_lookups.h"
#include "collector/arch/instructions.h"
#include "collector/elf/module.h"
#include "collector/unwind/libunwind_engine.h"

namespace stepscope {

// Rules for addresses that .eh_frame does not cover: from Go's table, from being the program's
// entry, or from the function's instructions. Used by one thread.
class FallbackRules {
 public:
  UnwindRule RuleAt(const Module& module, uint64_t address);

 private:
  UnwindRule RuleFromCode(const Module& module, const SymbolTable::Symbol& symbol,
                          uint64_t address);

  // Nearly every sample in a long numerical kernel is at a new address of the same function.
  RecentLookups<std::optional<std::vector<Instruction>>, 8> functions_;
};

// How far above the stack pointer the caller's lies, by the function's instructions. Zero if they
// do not tell, as after alloca.
int32_t FrameBytesFromCode(const Module& module, uint64_t address);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_UNWIND_FALLBACK_RULES_H_
