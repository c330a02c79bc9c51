#include "timeline/await_stacks.h"

#include <memory>

namespace stepscope {
namespace {

constexpr size_t kMaxCompletedStacks = 1024;

}  // namespace

StackPtr AwaitStacks::Complete(const StackPtr& suspended) {
  if (suspended == nullptr || running_ == nullptr) return suspended;
  if (completed_.size() >= kMaxCompletedStacks) completed_.clear();
  const std::vector<FramePtr>& own = suspended->frames;
  size_t shared = 0;
  size_t end = 0;  // Of the shared part of the running stack.
  for (size_t index = 0; index < running_->frames.size() && shared < own.size(); ++index) {
    const Function& function = *running_->frames[index]->function;
    if (function.kind != FunctionKind::kPython) continue;
    if (function.key != own[shared]->function->key) break;
    ++shared;
    end = index + 1;
  }
  Completed& best = completed_.try_emplace(suspended, suspended).first->second;
  if (shared <= best.shared_frames) return best.stack;
  Stack stack{.end = running_->end};
  auto next = own.begin();
  for (size_t index = 0; index < end; ++index) {
    const FramePtr& frame = running_->frames[index];
    stack.frames.push_back(frame->function->kind == FunctionKind::kPython ? *next++ : frame);
  }
  stack.frames.insert(stack.frames.end(), next, own.end());
  best = {std::make_shared<const Stack>(std::move(stack)), shared};
  return best.stack;
}

}  // namespace stepscope
