#ifndef STEPSCOPE_COLLECTOR_PYTHON_RUNNING_LOOP_H_
#define STEPSCOPE_COLLECTOR_PYTHON_RUNNING_LOOP_H_

#include <cstdint>

#include "collector/python/objects.h"

namespace stepscope {

// A loop in a frame that goes on running while it is looked at from outside.
struct RunningLoop {
  const CodeHead* code = nullptr;
  const Bytecode* bytecode = nullptr;
  Bytecode::Loop loop;
  uint64_t frame = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_RUNNING_LOOP_H_
