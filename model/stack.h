#ifndef STEPSCOPE_MODEL_STACK_H_
#define STEPSCOPE_MODEL_STACK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace stepscope {

// Frames beyond this depth are cut from a stack's root end.
inline constexpr size_t kMaxStackDepth = 1024;

enum class FunctionKind : uint8_t {
  kNative,
  kKernel,
  kMarker,  // Stands for something that is not known, such as "[not sampled]".
};

struct Function {
  std::string name;
  std::string module;  // Path of the executable or library.
  std::string file;
  uint32_t line = 0;  // Of the declaration.
  FunctionKind kind = FunctionKind::kNative;
  bool unnamed = false;  // No symbol covers it; `name` is the module and an offset.
  uint64_t key = 0;      // Equal for equal functions, within this process. Set by MakeFunction.
};
using FunctionPtr = std::shared_ptr<const Function>;

FunctionPtr MakeFunction(Function function);
FunctionPtr MakeMarker(std::string name);

struct Frame {
  FunctionPtr function;
  uint64_t address = 0;  // As linked in the module. Zero in the kernel.
  uint32_t line = 0;
  bool inlined = false;  // Into the frame before it.
};
using FramePtr = std::shared_ptr<const Frame>;

// Why a stack ends where it does. Any but kRoot is also shown as a marker frame.
enum class StackEnd : uint8_t {
  kRoot,
  kCopyTooShort,
  kTooDeep,
  kNoUnwindInfo,
  kBadFrame,
  kNotTaken,
};

// Shared ownership lets the caches that made a stack be emptied while steps still refer to it.
struct Stack {
  std::vector<FramePtr> frames;  // Root first.
  StackEnd end = StackEnd::kRoot;
  bool used_frame_pointers = false;  // A caller may be missing above code without unwind data.

  // The innermost function outside the kernel, or else the leaf.
  const FunctionPtr& UserLeaf() const;
};
using StackPtr = std::shared_ptr<const Stack>;

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_STACK_H_
