#ifndef STEPSCOPE_COLLECTOR_PYTHON_CODE_STUDY_H_
#define STEPSCOPE_COLLECTOR_PYTHON_CODE_STUDY_H_

#include <optional>

#include "collector/python/objects.h"
#include "collector/python/python_stack.h"

namespace stepscope {

// Reads a code object's loops, the first time that it is asked.
const PythonCode::Study& StudyCode(Memory& memory, const Interpreter& interpreter,
                                   const PythonCode& code);

std::optional<Bytecode::Loop> LoopAt(const Bytecode& bytecode, uint64_t head);
// How many `for` loops of the same code lie around it.
size_t ForLoopsAround(const Bytecode& bytecode, const Bytecode::Loop& loop);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_CODE_STUDY_H_
