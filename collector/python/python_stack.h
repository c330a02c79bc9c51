#ifndef STEPSCOPE_COLLECTOR_PYTHON_PYTHON_STACK_H_
#define STEPSCOPE_COLLECTOR_PYTHON_PYTHON_STACK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/code_origin.h"
#include "collector/python/line_table.h"
#include "collector/python/objects.h"
#include "collector/runtime/runtime.h"
#include "model/event.h"

namespace stepscope {

// A code object, as it was read once. Used by one thread.
class PythonCode : public std::enable_shared_from_this<PythonCode> {
 public:
  PythonCode(const CodeHead& head, std::string qualified_name, std::string file, LineTable lines);

  const CodeHead& head() const { return head_; }
  const std::string& name() const { return function_->name; }
  const std::string& file() const { return function_->file; }
  CodeOrigin origin() const { return origin_; }
  // From 3.13 the interpreter puts a frame of its own under a call of __init__.
  bool is_init_shim() const { return is_init_shim_; }
  const LineTable& lines() const { return lines_; }
  // The same frame for every unit of a line. The reference is valid until the next call.
  const FramePtr& FrameAt(int32_t unit) const;
  // The same in every process.
  uint64_t key() const;

  // Filled by StudyCode, once.
  struct Study {
    std::shared_ptr<const ManagedCode> outline;  // Null until it has been read.
    std::optional<Bytecode> bytecode;            // Only if it has loops.
    std::vector<int32_t> units_of_awaits;
  };
  Study& study() const { return study_; }

 private:
  const CodeOrigin origin_;
  const bool is_init_shim_;
  // A caller is nearly always at the same call as in the stack before.
  mutable int32_t latest_unit_ = 0;
  mutable FramePtr latest_frame_;
  mutable Study study_;
  CodeHead head_;
  FunctionPtr function_;
  LineTable lines_;
  mutable absl::flat_hash_map<int32_t, FramePtr> frames_;  // By line.
};
using PythonCodePtr = std::shared_ptr<const PythonCode>;

struct PythonFrame {
  const PythonCode* code = nullptr;  // Null if it was freed before it could be read.
  uint64_t address = 0;              // Stays the same during a call.
  // The instruction that it has started last. Before the first it is -1, or from 3.13, 0.
  int32_t unit = 0;
  uint64_t anchor = 0;  // See python_frame.context.
};

// A frame and the instruction that it is at. All zero for no frame.
struct FramePosition {
  uint64_t address = 0;
  int32_t unit = 0;
  bool operator==(const FramePosition&) const = default;
};

// A thread's Python frames at one instant. Valid until the next one is decoded.
struct PythonStack : ManagedStack {
  FramePosition PositionAt(size_t index) const {
    return index < frames.size() ? FramePosition{frames[index].address, frames[index].unit}
                                 : FramePosition();
  }

  std::vector<PythonFrame> frames;  // Innermost first.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_PYTHON_STACK_H_
