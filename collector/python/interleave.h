#ifndef STEPSCOPE_COLLECTOR_PYTHON_INTERLEAVE_H_
#define STEPSCOPE_COLLECTOR_PYTHON_INTERLEAVE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "collector/python/python_stack.h"

namespace stepscope {

// What the merge needs to know of a native frame.
struct NativeSpot {
  uint64_t sp = 0;
  bool in_interpreter = false;
  bool in_evaluator = false;
};

// For each Python frame, the index of the native frame that runs it; `native.size()` if that lies
// beyond a cut. Both stacks are innermost first, and the indexes never go down.
//
// From 3.11 a run of frames has an anchor inside its native frame, so no symbol is needed. Before,
// each call of the evaluator runs one frame. They are then paired from the root if both stacks have
// one, because the innermost call may not have linked its frame yet.
void PlacePythonFrames(const PythonStack& python, bool has_anchors,
                       std::span<const NativeSpot> native, bool native_has_root,
                       std::vector<size_t>* places);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_INTERLEAVE_H_
