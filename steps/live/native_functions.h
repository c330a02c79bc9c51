#ifndef STEPSCOPE_STEPS_LIVE_NATIVE_FUNCTIONS_H_
#define STEPSCOPE_STEPS_LIVE_NATIVE_FUNCTIONS_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "base/token_bucket.h"
#include "collector/elf/module.h"
#include "collector/runtime/code_shape.h"

namespace stepscope {

struct NativeFunction {
  uint64_t key = 0;  // The same in every process.
  std::weak_ptr<const Module> module;
  uint64_t entry = 0;
  bool is_nameless = false;
  CodeShape shape;
};
using NativeFunctionPtr = std::shared_ptr<const NativeFunction>;

// Finds the loops of native functions, by their unwind data and their instructions. That takes a
// five-hundredth of a core at most, after a burst.
class NativeFunctions {
 public:
  // Null if the address has no unwind data, or there is no time to read it yet.
  const NativeFunctionPtr& At(const ModulePtr& module, uint64_t address, int64_t time_ns);

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  absl::flat_hash_map<Key, NativeFunctionPtr> by_address_;
  absl::flat_hash_map<Key, NativeFunctionPtr> by_part_;  // Its start, or that of a cold part.
  TokenBucket decoding_ns_{100 * kMillisecond, 500};
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_NATIVE_FUNCTIONS_H_
