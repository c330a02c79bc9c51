#ifndef STEPSCOPE_COLLECTOR_PERF_PFM_H_
#define STEPSCOPE_COLLECTOR_PERF_PFM_H_

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace stepscope {

// libpfm4 brings its own copy of perf_event_attr, which cannot share a file with the kernel's.
struct EncodedEvent {
  uint32_t type = 0;
  std::array<uint64_t, 3> config{};
  bool exclude_user = false;
  bool exclude_kernel = false;
};

// Thread-safe.
absl::StatusOr<EncodedEvent> EncodeEvent(const std::string& name);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PERF_PFM_H_
