#ifndef STEPSCOPE_STEPS_LIVE_SITE_H_
#define STEPSCOPE_STEPS_LIVE_SITE_H_

#include <cstdint>
#include <memory>

#include "absl/hash/hash.h"
#include "collector/runtime/runtime.h"
#include "steps/discovery/target.h"
#include "steps/live/native_functions.h"
#include "steps/step_spec.h"

namespace stepscope {

// The code behind a SiteId.
struct Site {
  static SiteId IdOf(uint64_t function_key, uint64_t head) {
    return absl::HashOf(function_key, head);
  }

  // For native code: the instruction at which each pass begins, in the terms that probes take.
  uint64_t head_address() const { return loop == nullptr ? native->entry : loop->head; }
  // For native code it reads symbols and debug information.
  SiteName Name() const;

  // One of the two.
  std::shared_ptr<const ManagedCode> managed;
  NativeFunctionPtr native;
  const CodeLoop* loop = nullptr;  // In its shape. Null for the function's calls.
  // Rises with each sample in the loop's own instructions, and falls with each in those of others.
  int own_samples = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_SITE_H_
