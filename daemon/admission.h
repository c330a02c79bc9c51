#ifndef STEPSCOPE_DAEMON_ADMISSION_H_
#define STEPSCOPE_DAEMON_ADMISSION_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/access/rights.h"
#include "daemon/config/config.h"

namespace stepscope {

// An attachment's claim on the daemon.
struct Holding {
  Rights owner;
  uint32_t hz = 0;
};

struct Grant {
  uint32_t hz = 0;
  std::vector<std::string> warnings;
};

// Whether the config lets a further attachment start, and at which rate. Pure.
absl::StatusOr<Grant> Admit(const Config& config, const Holding& wanted,
                            std::span<const Holding> others, int64_t memory_in_use);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_ADMISSION_H_
