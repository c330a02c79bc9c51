#ifndef STEPSCOPE_DAEMON_CONTROL_SOCKET_H_
#define STEPSCOPE_DAEMON_CONTROL_SOCKET_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/file.h"
#include "proto/control.pb.h"

namespace stepscope {

// The transport that control.proto describes.

inline constexpr uint32_t kControlVersion = 1;
inline constexpr char kDefaultSocket[] = "/run/stepscope/stepscope.sock";

// A live daemon takes a request at once, and sends a run's progress every second.
inline constexpr int64_t kDaemonSilenceNs = 3 * kSecond;
absl::Status DaemonSilentError();

// NotFound if no daemon listens there.
absl::StatusOr<UniqueFd> ConnectToDaemon(const std::string& path);
// Anyone can connect. Replaces a socket that a dead daemon left, and nothing else.
absl::StatusOr<UniqueFd> ListenAt(const std::string& path);

// With `may_wait` false, it fails where the peer has stopped reading.
absl::Status SendMessage(int socket, const google::protobuf::Message& message,
                         std::span<const int> descriptors = {}, bool may_wait = true);
// Unavailable once the peer has closed.
absl::Status ReceiveMessage(int socket, google::protobuf::Message* message,
                            std::vector<UniqueFd>* descriptors = nullptr);
// Whether the peer has read all that was sent.
bool HasReadAll(int socket);
// Whether the peer has closed, and not merely said that it has no more to send.
bool HasGone(int socket);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_CONTROL_SOCKET_H_
