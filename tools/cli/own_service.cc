#include "tools/cli/own_service.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/status.h"
#include "daemon/service.h"

namespace stepscope {

absl::StatusOr<DaemonLink> ConnectOrServeSelf(const std::string& socket) {
  absl::StatusOr<DaemonLink> link = DaemonLink::Connect(socket);
  if (!DaemonLink::MayDoWithout(socket, link.status())) return link;
  ASSIGN_OR_RETURN(const KernelFeatures features, KernelFeatures::FromEnvironment());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    return ErrnoError("cannot make a socket");
  RaiseDescriptorLimit();
  return DaemonLink(UniqueFd(ends[0]), std::jthread([features, end = UniqueFd(ends[1])]() mutable {
                      // The kernel itself keeps this process to what its user may see.
                      Attachments attachments({.features = features});
                      Service(&attachments).Serve(std::move(end), {.rights = {.uid = geteuid()}});
                    }));
}

}  // namespace stepscope
