#ifndef STEPSCOPE_DAEMON_ADMISSION_H_
#define STEPSCOPE_DAEMON_ADMISSION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/access/rights.h"
#include "daemon/config/config.h"
#include "model/notice.h"

namespace stepscope {

// An attachment's claim on the daemon.
struct Holding {
  Rights owner;
  uint32_t hz = 0;
  bool by_rule = false;
  int64_t memory_bytes = 0;
};

struct Grant {
  uint32_t hz = 0;
  std::vector<Notice> warnings;
};

// Whether the config lets a further attachment start, and at which rate. Pure.
absl::StatusOr<Grant> Admit(const Config& config, const Holding& wanted,
                            std::span<const Holding> others, int64_t shared_bytes);

// The one to end if they are over the daemon's ceiling: the largest of the owner who has the most.
std::optional<size_t> ChooseToEnd(const Config& config, std::span<const Holding> holdings,
                                  int64_t shared_bytes);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_ADMISSION_H_
