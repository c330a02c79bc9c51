#include "exporter/batch_tables.h"

#include <utility>
#include "base/text.h"
#include "exporter/proto_enums.h"

namespace stepscope {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxPathBytes = 512;

}  // namespace

uint32_t BatchTables::FunctionIndex(const Function& function) {
  const auto [entry, added] = functions_.try_emplace(function.key, batch_->functions_size());
  if (added) {
    v1::Function& out = *batch_->add_functions();
    out.set_name(ValidUtf8(function.name, kMaxNameBytes));
    out.set_module(ValidUtf8(function.module, kMaxPathBytes));
    out.set_file(ValidUtf8(function.file, kMaxPathBytes));
    out.set_line(function.line);
    out.set_kind(AfterUnspecified<v1::FunctionKind>(function.kind));
    out.set_unnamed(function.unnamed);
    out.set_build_id(function.build_id);
    bytes_ += out.ByteSizeLong() + 3;
  }
  return entry->second;
}

uint32_t BatchTables::FrameIndex(const Frame& frame) {
  const auto [entry, added] = frames_.try_emplace(&frame, batch_->frames_size());
  if (added) {
    v1::Frame& out = *batch_->add_frames();
    out.set_function(FunctionIndex(*frame.function));
    out.set_line(frame.line);
    out.set_address(frame.address);
    out.set_inlined(frame.inlined);
    bytes_ += out.ByteSizeLong() + 2;
  }
  return entry->second;
}

uint32_t BatchTables::StackNode(const StackPtr& stack) {
  const auto [entry, added] = stacks_.try_emplace(stack, 0);
  if (!added) return entry->second;
  v1::StackTable& table = *batch_->mutable_stacks();
  uint32_t node = 0;
  for (const FramePtr& frame : stack->frames) {
    const uint32_t parent = std::exchange(node, nodes_.Find(node, frame.get()));
    if (node == 0) {
      node = nodes_.Add(parent, frame.get());
      table.add_parent_distance(node - parent);
      table.add_frame(FrameIndex(*frame));
      bytes_ += 6;
    }
  }
  return entry->second = node;
}

}  // namespace stepscope
