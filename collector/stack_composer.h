#ifndef STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_
#define STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/interleave.h"
#include "collector/python/python_processes.h"
#include "collector/symbols/raw_events.h"
#include "collector/target_tree.h"
#include "collector/unwind/unwinder.h"

namespace stepscope {

// Puts a thread's kernel, native and Python frames into one stack, in the order of the calls.
class StackComposer {
 public:
  struct Parts {
    std::span<const __u64> kernel;
    const NativeStack* native = nullptr;  // Null if the thread had no user stack.
    const PythonProcess* python_process = nullptr;
    PythonStack* python = nullptr;  // Set if `python_process` is.
  };

  explicit StackComposer(bool show_interpreter) : show_interpreter_(show_interpreter) {}

  // Marks the Python stack as unreadable if it lacks frames that the native one shows it has.
  void Compose(TargetThread& thread, const Parts& parts, int64_t time_ns, RawStack* out);

 private:
  void Interleave(TargetThread& thread, const Parts& parts, int64_t time_ns, RawStack* out);
  void AddPython(const PythonStack& python, size_t index, RawStack* out) const;
  bool IsPlumbing(const Interpreter& interpreter, const NativeFrame& frame);

  const bool show_interpreter_;
  std::vector<NativeSpot> spots_;
  std::vector<size_t> places_;
  // By module and address, for programs that have the interpreter linked in.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, bool> is_plumbing_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_STACK_COMPOSER_H_
