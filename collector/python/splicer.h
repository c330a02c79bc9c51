#ifndef STEPSCOPE_COLLECTOR_PYTHON_SPLICER_H_
#define STEPSCOPE_COLLECTOR_PYTHON_SPLICER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/python/interleave.h"
#include "collector/python/python_stack.h"
#include "collector/runtime/runtime.h"

namespace stepscope {

// Puts Python frames among a thread's native ones. See Runtime::Splice.
class Splicer {
 public:
  explicit Splicer(bool show_interpreter) : show_interpreter_(show_interpreter) {}

  void Splice(const Interpreter& interpreter, const NativeStack& stack, PythonStack& python,
              const Runtime::NativeSink& sink, RawStack* out);

 private:
  void AddPython(const PythonStack& python, size_t index, RawStack* out) const;
  bool IsPlumbing(const Interpreter& interpreter, const NativeFrame& frame);

  const bool show_interpreter_;
  std::vector<NativeSpot> spots_;
  std::vector<size_t> places_;
  // By module and address, for programs that have the interpreter linked in.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, bool> is_plumbing_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_SPLICER_H_
