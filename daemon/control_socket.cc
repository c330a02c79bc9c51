#include "daemon/control_socket.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/status.h"

namespace stepscope {
namespace {

constexpr size_t kMaxMessageBytes = 192 << 10;
constexpr size_t kMaxDescriptors = 2;

absl::StatusOr<sockaddr_un> AddressOf(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("the socket path ", path,
                                                   " is too long; keep it under ",
                                                   sizeof address.sun_path, " bytes"));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

UniqueFd NewSocket() { return UniqueFd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); }

}  // namespace

absl::Status DaemonSilentError() {
  return absl::DeadlineExceededError(
      "the daemon does not answer; check it with systemctl status stepscoped, or restart it");
}

bool HasReadAll(int socket) {
  int unread = 0;
  return ioctl(socket, SIOCOUTQ, &unread) == 0 && unread == 0;
}

bool HasGone(int socket) {
  pollfd request{.fd = socket};
  return poll(&request, 1, 0) > 0;
}

absl::StatusOr<UniqueFd> ConnectToDaemon(const std::string& path) {
  ASSIGN_OR_RETURN(const sockaddr_un address, AddressOf(path));
  UniqueFd connection = NewSocket();
  // Connecting waits if the daemon's backlog is full.
  const timeval patience{.tv_sec = kDaemonSilenceNs / kSecond};
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return connection;
  }
  if (errno == ENOENT || errno == ECONNREFUSED) {
    return absl::NotFoundError(absl::StrCat(
        "no daemon listens at ", path, "; start stepscoped, or name its socket with --socket"));
  }
  if (errno == EAGAIN) return DaemonSilentError();
  if (errno == EACCES) {
    return absl::PermissionDeniedError(
        absl::StrCat("no permission to use the daemon at ", path,
                     "; its folder is closed to you, so run stepscope as root (sudo)"));
  }
  return WithRemedy(ErrnoError("cannot connect to ", path),
                    "give --socket the path that stepscoped has");
}

absl::StatusOr<UniqueFd> ListenAt(const std::string& path) {
  ASSIGN_OR_RETURN(const sockaddr_un address, AddressOf(path));
  if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode) || !absl::IsNotFound(ConnectToDaemon(path).status())) {
      return absl::AlreadyExistsError(absl::StrCat(
          path,
          S_ISSOCK(status.st_mode) ? " is in use by another daemon" : " exists and is no socket",
          "; give another --socket"));
    }
    unlink(path.c_str());
  }
  UniqueFd listener = NewSocket();
  // Not chmod, which would follow a link that had taken the socket's place.
  const mode_t mask = umask(0111);
  const int bound =
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  umask(mask);
  if (bound != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return WithRemedy(ErrnoError("cannot listen at ", path),
                      "give a --socket in a folder that you may write to");
  }
  return listener;
}

absl::Status SendMessage(int socket, const google::protobuf::Message& message,
                         std::span<const int> descriptors, bool may_wait) {
  std::string bytes = message.SerializeAsString();
  if (bytes.size() > kMaxMessageBytes || descriptors.size() > kMaxDescriptors) {
    return absl::InvalidArgumentError("the request is too large; give fewer or shorter options");
  }
  iovec part{bytes.data(), bytes.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))] = {};
  msghdr packet{.msg_iov = &part, .msg_iovlen = 1};
  if (!descriptors.empty()) {
    packet.msg_control = control;
    packet.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    auto* header = reinterpret_cast<cmsghdr*>(control);
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL | (may_wait ? 0 : MSG_DONTWAIT))) <
      0) {
    return ErrnoError("cannot write to the daemon's socket");
  }
  return absl::OkStatus();
}

absl::Status ReceiveMessage(int socket, google::protobuf::Message* message,
                            std::vector<UniqueFd>* descriptors) {
  const auto bytes = std::make_unique_for_overwrite<char[]>(kMaxMessageBytes);
  iovec part{bytes.get(), kMaxMessageBytes};
  alignas(cmsghdr) char control[CMSG_SPACE(kMaxDescriptors * sizeof(int))] = {};
  msghdr packet{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const auto receive = [&] {
    return TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
  };
  ssize_t size = receive();
  // A peer that closes without reading causes this error once, ahead of its last message.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (const cmsghdr* header = size < 0 ? nullptr : CMSG_FIRSTHDR(&packet);
      header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      UniqueFd received(number);
      if (descriptors != nullptr) descriptors->push_back(std::move(received));
    }
  }
  if (size <= 0)
    return absl::UnavailableError(
        "the daemon closed the connection; see its log, and start it again");
  if ((packet.msg_flags & MSG_TRUNC) != 0 ||
      !message->ParseFromArray(bytes.get(), static_cast<int>(size))) {
    return absl::InvalidArgumentError(
        "unreadable message; use a stepscope and a stepscoped of one version");
  }
  return absl::OkStatus();
}

}  // namespace stepscope
