#ifndef STEPSCOPE_STEPS_LIVE_MACHINE_CODE_SHAPE_H_
#define STEPSCOPE_STEPS_LIVE_MACHINE_CODE_SHAPE_H_

#include <cstdint>
#include <vector>

#include "collector/arch/instructions.h"
#include "collector/runtime/code_shape.h"

namespace stepscope {

// `code` has the instructions of all the function's parts.
CodeShape ShapeOfMachineCode(uint64_t entry, std::vector<Instruction> code);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_MACHINE_CODE_SHAPE_H_
