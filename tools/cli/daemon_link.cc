#include "tools/cli/daemon_link.h"

#include <sys/socket.h>

#include "base/status.h"

namespace stepscope {
namespace {

// An attach reads symbols, while `run` holds its job. A detach waits for the run's last batch.
constexpr int64_t kTimeToAnswerNs = 15 * kSecond;
constexpr int64_t kTimeToDetachNs = 60 * kSecond;
constexpr int kCheckMs = 100;

}  // namespace

absl::StatusOr<DaemonLink> DaemonLink::Connect(const std::string& socket) {
  ASSIGN_OR_RETURN(UniqueFd connection, ConnectToDaemon(socket.empty() ? kDefaultSocket : socket));
  return DaemonLink(std::move(connection));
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

void AddSocketFlag(FlagSet& flags, std::string* socket) {
  flags.AddString("--socket PATH", absl::StrCat("the daemon to use (", kDefaultSocket, ")"),
                  socket);
}

}  // namespace stepscope
