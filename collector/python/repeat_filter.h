#ifndef STEPSCOPE_COLLECTOR_PYTHON_REPEAT_FILTER_H_
#define STEPSCOPE_COLLECTOR_PYTHON_REPEAT_FILTER_H_

#include <cstdint>
#include <vector>

#include "collector/python/python_stack.h"

namespace stepscope {

// The interpreter may read an instruction several times over as it specialises it. This tells one
// watchpoint's further hits for the same arrival from those for the next. Pure.
class RepeatFilter {
 public:
  // Takes each hit that looks like an arrival. `cpu_ns` is the thread's total.
  bool IsRepeat(const PythonStack& stack, uint64_t pc, int64_t cpu_ns);

 private:
  FramePosition position_;
  FramePosition caller_;
  int64_t cpu_ns_ = 0;
  std::vector<uint64_t> pcs_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_REPEAT_FILTER_H_
