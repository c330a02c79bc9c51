#ifndef STEPSCOPE_PROFILE_STACK_VIEW_H_
#define STEPSCOPE_PROFILE_STACK_VIEW_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "proto/events.pb.h"

namespace stepscope {

// The stack table of a valid batch. A stack is named by its innermost node, and 0 is the empty one.
class StackView {
 public:
  explicit StackView(const v1::Batch& batch) : batch_(&batch) {}

  uint32_t ParentOf(uint32_t node) const {
    return node - batch_->stacks().parent_distance(static_cast<int>(node - 1));
  }
  const v1::Frame& FrameOf(uint32_t node) const {
    return batch_->frames(static_cast<int>(batch_->stacks().frame(static_cast<int>(node - 1))));
  }
  const v1::Function& FunctionOf(const v1::Frame& frame) const {
    return batch_->functions(static_cast<int>(frame.function()));
  }

 private:
  const v1::Batch* batch_;
};

// Gives each stack a value that is made from its caller's value and its innermost frame. Each is
// made once, and only if it is asked for.
template <typename Value>
class StackFold {
 public:
  using Extend = std::function<Value(const Value& caller, const v1::Frame& frame)>;

  StackFold(const v1::Batch& batch, Value of_empty, Extend extend)
      : view_(batch), extend_(std::move(extend)), values_(batch.stacks().frame_size() + 1) {
    values_[0] = std::move(of_empty);
  }

  Value Of(uint32_t stack) {
    uint32_t node = stack;
    for (; !values_[node]; node = view_.ParentOf(node)) unknown_.push_back(node);
    Value value = values_[node].value_or(Value());
    for (; !unknown_.empty(); unknown_.pop_back())
      values_[unknown_.back()] = value = extend_(value, view_.FrameOf(unknown_.back()));
    return value;
  }

 private:
  StackView view_;
  Extend extend_;
  std::vector<std::optional<Value>> values_;
  std::vector<uint32_t> unknown_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_PROFILE_STACK_VIEW_H_
