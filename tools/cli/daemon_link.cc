#include "tools/cli/daemon_link.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/status.h"
#include "daemon/service.h"

namespace stepscope {
namespace {

// An attach reads symbols, while `run` holds its job. A detach waits for the run's last batch.
constexpr int64_t kTimeToAnswerNs = 15 * kSecond;
constexpr int64_t kTimeToDetachNs = 60 * kSecond;
constexpr int kCheckMs = 100;

}  // namespace

absl::StatusOr<DaemonLink> DaemonLink::Open(const std::string& socket, bool may_serve_self) {
  DaemonLink link;
  absl::StatusOr<UniqueFd> connection = ConnectToDaemon(socket.empty() ? kDefaultSocket : socket);
  if (!may_serve_self || !socket.empty() || !absl::IsNotFound(connection.status())) {
    ASSIGN_OR_RETURN(link.connection_, std::move(connection));
    return link;
  }
  ASSIGN_OR_RETURN(const KernelFeatures features, KernelFeatures::FromEnvironment());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return ErrnoError("cannot make a socket");
  RaiseDescriptorLimit();
  link.connection_ = UniqueFd(ends[0]);
  link.own_service_ = std::jthread([features, end = UniqueFd(ends[1])]() mutable {
    // The kernel itself keeps this process to what its user may see.
    Attachments attachments({.features = features});
    Service(&attachments).Serve(std::move(end), {.rights = {.uid = geteuid()}});
  });
  return link;
}

absl::StatusOr<v1::ControlReply> DaemonLink::Call(v1::ControlRequest request,
                                                  std::span<const int> descriptors,
                                                  std::vector<UniqueFd>* received) {
  request.set_version(kControlVersion);
  absl::Status sent = SendMessage(fd(), request, descriptors);
  // A daemon that refuses a caller says why and closes, which can make the send fail.
  if (!sent.ok() && !WaitReadable(fd(), 0)) return sent;
  const int64_t sent_ns = MonotonicNow();
  const int64_t longest_ns = request.has_detach() ? kTimeToDetachNs : kTimeToAnswerNs;
  while (true) {
    const int ready = FirstReadable({fd(), interrupt_fd_}, kCheckMs);
    if (ready == fd()) return Receive(received);
    if (ready >= 0) return absl::CancelledError("interrupted before the recording began");
    // A daemon that is at work reads a request at once.
    if (!serves_self() &&
        MonotonicNow() - sent_ns > (HasReadAll(fd()) ? longest_ns : kDaemonSilenceNs)) {
      return DaemonSilentError();
    }
  }
}

absl::StatusOr<v1::ControlReply> DaemonLink::Receive(std::vector<UniqueFd>* received) {
  v1::ControlReply reply;
  RETURN_IF_ERROR(ReceiveMessage(fd(), &reply, received));
  if (reply.has_error()) return absl::AbortedError(reply.error());
  return reply;
}

void DaemonLink::HangUp() { shutdown(fd(), SHUT_WR); }

}  // namespace stepscope
