#ifndef STEPSCOPE_TESTS_SUPPORT_STACKS_H_
#define STEPSCOPE_TESTS_SUPPORT_STACKS_H_

#include <memory>
#include <string>
#include <vector>

#include "model/stack.h"

namespace stepscope {

// Root first.
inline StackPtr MakeStack(const std::vector<std::string>& names) {
  Stack stack;
  for (const std::string& name : names) {
    stack.frames.push_back(std::make_shared<Frame>(Frame{MakeFunction({.name = name})}));
  }
  return std::make_shared<Stack>(std::move(stack));
}

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_SUPPORT_STACKS_H_
