#ifndef STEPSCOPE_DAEMON_MISHAPS_H_
#define STEPSCOPE_DAEMON_MISHAPS_H_

#include <cstdint>
#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "collector/access/rights.h"
#include "proto/control.pb.h"

namespace stepscope {

// Each user's latest errors that no command was there to show, since users may not be able to read
// the daemon's log. Thread-safe.
class Mishaps {
 public:
  void Add(const Rights& owner, int32_t pid, absl::string_view error);
  // Newest first.
  std::vector<v1::Mishap> For(const Rights& caller) const;

 private:
  mutable std::mutex mutex_;
  std::deque<std::pair<Rights, v1::Mishap>> latest_;  // Newest first.
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_MISHAPS_H_
