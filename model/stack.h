#ifndef STEPSCOPE_MODEL_STACK_H_
#define STEPSCOPE_MODEL_STACK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/reason.h"

namespace stepscope {

// Frames beyond this depth are cut from a stack's root end.
inline constexpr size_t kMaxStackDepth = 1024;

enum class FunctionKind : uint8_t {
  kNative,
  kKernel,
  kMarker,  // Stands for something that is no function, such as "[not sampled]".
  kPython,
};

struct Function {
  std::string name;
  std::string module;  // Path of the executable or library.
  std::string file;
  uint32_t line = 0;  // Of the declaration.
  FunctionKind kind = FunctionKind::kNative;
  bool unnamed = false;  // No symbol covers it; `name` is the module and an offset.
  std::string build_id;  // Of the module.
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

// Why a native stack ends where it does. Any but kRoot is also shown as a marker frame.
enum class StackEnd : uint8_t {
  kRoot,
  kCopyTooShort,
  kTooDeep,
  kNoUnwindInfo,
  kBadFrame,
  kNotTaken,
};

// Ways in which a stack may lack a frame although it reaches its root.
struct StackDoubts {
  // Code without unwind data was crossed by its frame pointer, or by a search for its caller.
  bool used_frame_pointers = false;
  bool searched_for_caller = false;
  bool python_incomplete = false;
};

// Shared ownership lets the caches that made a stack be emptied while steps still refer to it.
struct Stack {
  std::vector<FramePtr> frames;  // Root first.
  StackEnd end = StackEnd::kRoot;
  StackDoubts doubts;
  // What its code shows it to be waiting for, even on the CPU.
  bool spins = false;
  bool awaits_disk = false;
  std::optional<Reason> memory_work;  // What the kernel does for it.
  DeviceCall device_call = DeviceCall::kNone;
  bool driver_waits = false;   // The driver's frames show a wait.
  uint64_t driver_leaf = 0;    // The key of its innermost function in the driver.
  uint64_t driver_caller = 0;  // A hash of the frames above the driver.

  // The innermost Python function, or else the innermost outside the kernel, or else the leaf.
  const FunctionPtr& UserLeaf() const;
};
using StackPtr = std::shared_ptr<const Stack>;

// A stack of one marker.
StackPtr MarkerStack(std::string name);

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_STACK_H_
