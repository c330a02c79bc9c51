#ifndef STEPSCOPE_DAEMON_CALLER_H_
#define STEPSCOPE_DAEMON_CALLER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "collector/access/rights.h"

namespace stepscope {

// Who is at the other end of a connection.
struct Caller {
  // From the socket's peer credentials.
  static absl::StatusOr<Caller> Of(int connection);

  // Whether the daemon may write to a descriptor that the caller has sent. Some files do more for a
  // privileged writer than for the one who opened them.
  absl::Status CheckOutput(int fd) const;

  Rights rights;
  int32_t pid = 0;
};

// Whether Yama's ptrace_scope lets an ordinary user trace a process of their own.
absl::Status CheckYama(int64_t scope, bool is_descendant);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CALLER_H_
