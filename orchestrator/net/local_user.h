#ifndef STEPSCOPE_ORCHESTRATOR_NET_LOCAL_USER_H_
#define STEPSCOPE_ORCHESTRATOR_NET_LOCAL_USER_H_

#include <cstdint>
#include <optional>

namespace stepscope {

// The user who owns the other end of an accepted TCP connection. Nothing if that end is on another
// host, or has been closed.
std::optional<uint32_t> LocalUserOf(int connection);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_NET_LOCAL_USER_H_
