#include "model/stack.h"

#include <tuple>

#include "absl/hash/hash.h"

namespace stepscope {

FunctionPtr MakeFunction(Function function) {
  // An offset means another function in each build of a module.
  function.key = absl::HashOf(function.name, function.module, function.file, function.kind,
                              function.unnamed ? function.build_id : "");
  return std::make_shared<const Function>(std::move(function));
}

FunctionPtr MakeMarker(std::string name) {
  return MakeFunction({.name = std::move(name), .kind = FunctionKind::kMarker});
}

const FunctionPtr& Stack::UserLeaf() const {
  for (const FunctionKind kind : {FunctionKind::kPython, FunctionKind::kNative}) {
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      if ((*frame)->function->kind == kind) return (*frame)->function;
    }
  }
  return frames.back()->function;
}

StackPtr MarkerStack(std::string name) {
  auto frame = std::make_shared<const Frame>(Frame{MakeMarker(std::move(name))});
  return std::make_shared<const Stack>(Stack{{std::move(frame)}});
}

}  // namespace stepscope
