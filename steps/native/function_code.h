#ifndef STEPSCOPE_STEPS_NATIVE_FUNCTION_CODE_H_
#define STEPSCOPE_STEPS_NATIVE_FUNCTION_CODE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/arch/instructions.h"
#include "collector/elf/module.h"

namespace stepscope {

// A function's instructions, found by its unwind data, so that it needs no symbol.
struct FunctionCode {
  // The function that covers `address`. Nothing if it is very large, or does not decode from end to
  // end. Only for the thread that unwinds.
  static std::optional<FunctionCode> At(const Module& module, uint64_t address);

  uint64_t entry = 0;
  std::vector<Instruction> instructions;  // With those of the cold parts.
  std::vector<EhFrame::Entry> cold_parts;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_FUNCTION_CODE_H_
