#include "collector/python/python_stack.h"

#include <algorithm>

#include "absl/hash/hash.h"

namespace stepscope {

PythonCode::PythonCode(const CodeHead& head, std::string qualified_name, std::string file,
                       LineTable lines)
    : origin_(OriginOf(file)),
      is_init_shim_(file == "__init__"),
      head_(head),
      function_(MakeFunction({.name = std::move(qualified_name),
                              .file = std::move(file),
                              .line = static_cast<uint32_t>(std::max(head.first_line, 0)),
                              .kind = FunctionKind::kPython})),
      lines_(std::move(lines)) {}

uint64_t PythonCode::key() const {
  return absl::HashOf(name(), file(), head_.first_line, head_.units);
}

const FramePtr& PythonCode::FrameAt(int32_t unit) const {
  if (unit == latest_unit_ && latest_frame_ != nullptr) return latest_frame_;
  const int32_t line = lines_.LineAt(unit);
  FramePtr& frame = frames_[line];
  if (frame == nullptr) {
    frame = std::make_shared<const Frame>(
        Frame{.function = function_, .line = line != 0 ? line : function_->line});
  }
  latest_unit_ = unit;
  return latest_frame_ = frame;
}

}  // namespace stepscope
