#include "daemon/listener.h"

#include <malloc.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <future>
#include <list>

namespace stepscope {
namespace {

constexpr size_t kMaxConnections = 256;
// A caller that has been suspended must not keep the daemon from stopping.
constexpr timeval kSendTimeout{.tv_sec = 5};

void Refuse(int connection, const char* why) {
  v1::ControlReply reply;
  reply.set_error(why);
  SendMessage(connection, reply, {}, /*may_wait=*/false).IgnoreError();
}

bool IsRoot(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
}

}  // namespace

void ServeUntil(int listener, int stop_fd, Service* service) {
  std::list<std::future<void>> calls;
  while (FirstReadable({stop_fd, listener}, -1) != stop_fd) {
    UniqueFd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    std::erase_if(calls, [](const std::future<void>& call) {
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (!connection.valid()) {
      WaitReadable(stop_fd, 100);  // Probably out of descriptors.
    } else if (!IsRoot(connection.get())) {
      Refuse(connection.get(),
             "no permission: only root may use the daemon; run stepscope as root (sudo)");
    } else if (calls.size() >= kMaxConnections) {
      Refuse(connection.get(), "the daemon has too many callers; try again");
    } else {
      setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kSendTimeout, sizeof kSendTimeout);
      calls.push_back(
          std::async(std::launch::async, [service, fd = std::move(connection)]() mutable {
            service->Serve(std::move(fd));
            malloc_trim(0);  // An idle daemon gives back what its last run needed.
          }));
    }
  }
  service->Shutdown();
}

}  // namespace stepscope
