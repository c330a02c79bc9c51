#include "orchestrator/net/local_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "base/file.h"

namespace stepscope {
namespace {

void CopyEnd(const sockaddr_storage& end, __be32* address, __be16* port) {
  if (end.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(end);
    *address = v4.sin_addr.s_addr;
    *port = v4.sin_port;
  } else {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(end);
    std::memcpy(address, &v6.sin6_addr, sizeof v6.sin6_addr);
    *port = v6.sin6_port;
  }
}

}  // namespace

std::optional<uint32_t> LocalUserOf(int connection) {
  sockaddr_storage ours{};
  sockaddr_storage theirs{};
  socklen_t size = sizeof ours;
  if (getsockname(connection, reinterpret_cast<sockaddr*>(&ours), &size) != 0 ||
      getpeername(connection, reinterpret_cast<sockaddr*>(&theirs), &size) != 0) {
    return std::nullopt;
  }
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = static_cast<uint8_t>(ours.ss_family),
             .sdiag_protocol = IPPROTO_TCP,
             .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  inet_diag_sockid& wanted = request.body.id;
  CopyEnd(theirs, wanted.idiag_src, &wanted.idiag_sport);
  CopyEnd(ours, wanted.idiag_dst, &wanted.idiag_dport);
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const UniqueFd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0 ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // A closed socket has no inode, and can read as root's. For one that has gone altogether, the
  // kernel gives any listener on its port.
  if (reply.body.idiag_inode == 0 || reply.body.id.idiag_dport != wanted.idiag_dport)
    return std::nullopt;
  return reply.body.idiag_uid;
}

}  // namespace stepscope
