#include "exporter/formats/stack_pool.h"

#include <algorithm>

#include "proto/batch.h"

namespace stepscope {
namespace {

constexpr uint32_t kUnknown = UINT32_MAX;

}  // namespace

void StackPool::Begin(const v1::Batch& batch) {
  batch_ = &batch;
  ours_.emplace(batch, 0, [this](uint32_t caller, const v1::Frame& frame) {
    return stacks_.FindOrAdd(caller, LocationOf(frame));
  });
  of_function_.assign(batch.functions_size(), kUnknown);
}

uint32_t StackPool::LocationOf(const v1::Frame& frame) {
  uint32_t& number = of_function_[frame.function()];
  if (number == kUnknown) {
    const v1::Function& function = batch_->functions(static_cast<int>(frame.function()));
    const auto [entry, is_new] =
        function_numbers_.try_emplace(FunctionKey(function), functions_.size());
    if (is_new) functions_.push_back(function);
    number = entry->second;
  }
  return locations_.Of({number, with_lines_ ? frame.line() : 0});
}

std::vector<uint32_t> StackPool::LocationsOf(uint32_t stack) const {
  std::vector<uint32_t> path;
  for (; stack != 0; stack = stacks_.parent(stack)) path.push_back(stacks_.label(stack));
  std::ranges::reverse(path);
  return path;
}

}  // namespace stepscope
