#include "daemon/listener.h"

#include <linux/capability.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>

namespace stepscope {
namespace {

// No user, nor all of them together, can shut root out.
constexpr size_t kMaxCalls = 256;
constexpr size_t kMaxCallsOfAllUsers = 192;
constexpr size_t kMaxCallsOfAUser = 48;
// A caller that has been suspended must not keep the daemon from stopping.
constexpr timeval kSendTimeout{.tv_sec = 5};

}  // namespace

Listener::Listener(UniqueFd socket, Service* service)
    : socket_(std::move(socket)),
      service_(service),
      serves_others_((ProcStatus(getpid()).Mask("CapEff") >> CAP_SYS_PTRACE & 1) != 0) {}

absl::Status Listener::CheckRoom(const Rights& caller) {
  if (!serves_others_ && caller.uid != geteuid()) {
    return absl::PermissionDeniedError(
        absl::StrCat("no permission: this daemon lacks CAP_SYS_PTRACE, so it serves user ",
                     geteuid(), " alone; use the system's daemon"));
  }
  std::erase_if(calls_, [](const Call& call) {
    return call.served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const size_t own =
      std::ranges::count_if(calls_, [&](const Call& call) { return caller.Covers(call.caller); });
  if (caller.everything ? own < kMaxCalls
                        : own < kMaxCallsOfAUser && calls_.size() < kMaxCallsOfAllUsers) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError("the daemon has too many callers; try again");
}

void Listener::Accept() {
  UniqueFd connection(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection.valid()) {
    usleep(100'000);  // Probably out of descriptors.
    return;
  }
  absl::StatusOr<Caller> caller = Caller::Of(connection.get());
  if (const absl::Status status = caller.ok() ? CheckRoom(caller->rights) : caller.status();
      !status.ok()) {
    v1::ControlReply reply;
    reply.set_error(std::string(status.message()));
    SendMessage(connection.get(), reply, {}, /*may_wait=*/false).IgnoreError();
    return;
  }
  setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kSendTimeout, sizeof kSendTimeout);
  calls_.push_back({caller->rights, std::async(std::launch::async, &Service::Serve, service_,
                                               std::move(connection), *caller)});
}

}  // namespace stepscope
