#include "orchestrator/net/acceptor.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/flags.h"
#include "orchestrator/net/local_user.h"

namespace stepscope {
namespace {

// Finding the closed connections takes a system call for each, which a flood must not multiply.
constexpr int64_t kRecountAtLimitNs = 20 * kMillisecond;
constexpr int64_t kRecountNs = 10 * kSecond;
constexpr int kPauseWithoutDescriptorsMs = 100;

// The port is at the same place for both families.
using SocketAddress = sockaddr_in6;

std::vector<SocketAddress> Resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  std::vector<SocketAddress> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    SocketAddress address{};
    std::memcpy(&address, each->ai_addr, std::min<size_t>(each->ai_addrlen, sizeof address));
    const auto is_same = [&](const SocketAddress& other) {
      return std::memcmp(&other, &address, sizeof address) == 0;
    };
    if (std::ranges::none_of(addresses, is_same)) addresses.push_back(address);
  }
  freeaddrinfo(found);
  return addresses;
}

bool IsLoopback(const SocketAddress& address) {
  if (address.sin6_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address.sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> 24 == 127;
}

std::string HostOf(const SocketAddress& address) {
  char host[NI_MAXHOST] = {};
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host, sizeof host,
              nullptr, 0, NI_NUMERICHOST);
  return address.sin6_family == AF_INET6 ? absl::StrCat("[", host, "]") : host;
}

void Enable(int socket, int level, int option) {
  const int yes = 1;
  setsockopt(socket, level, option, &yes, sizeof yes);
}

ino_t InodeOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

bool ReachesOtherHosts(const std::string& address) {
  const std::vector<SocketAddress> all = Resolve(ParseHostPort(address).value_or(HostPort()).host);
  return all.empty() || !std::ranges::all_of(all, IsLoopback);
}

std::unique_ptr<Acceptor> Acceptor::Listen(const std::string& address, size_t max_connections) {
  const HostPort wanted = ParseHostPort(address).value_or(HostPort());
  std::unique_ptr<Acceptor> self(new Acceptor(max_connections));
  self->port_ = wanted.port;
  for (SocketAddress own : Resolve(wanted.host)) {
    own.sin6_port = htons(self->port_);
    auto* name = reinterpret_cast<sockaddr*>(&own);
    socklen_t size = sizeof own;
    UniqueFd listener(socket(own.sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    Enable(listener.get(), SOL_SOCKET, SO_REUSEADDR);
    if (bind(listener.get(), name, size) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
      // A name may have an address that this host lacks, as localhost has where IPv6 is off.
      if (errno == EADDRINUSE) return nullptr;
      continue;
    }
    getsockname(listener.get(), name, &size);
    self->port_ = ntohs(own.sin6_port);
    self->listeners_.push_back(std::move(listener));
  }
  return self->listeners_.empty() ? nullptr : std::move(self);
}

void Acceptor::Start(Serve serve) {
  thread_ = std::thread([this, serve = std::move(serve)] {
    std::vector<pollfd> watched = {{.fd = stop_.fd(), .events = POLLIN}};
    for (const UniqueFd& listener : listeners_)
      watched.push_back({.fd = listener.get(), .events = POLLIN});
    while (watched[0].revents == 0) {
      poll(watched.data(), watched.size(), -1);
      for (const UniqueFd& listener : listeners_) AcceptOn(listener.get(), serve);
    }
  });
}

void Acceptor::Stop() {
  stop_.Raise();
  if (thread_.joinable()) thread_.join();
  listeners_.clear();
}

void Acceptor::AcceptOn(int listener, const Serve& serve) {
  SocketAddress peer{};
  socklen_t size = sizeof peer;
  UniqueFd socket(
      accept4(listener, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket.valid()) {
    if (errno == EMFILE || errno == ENFILE) WaitReadable(stop_.fd(), kPauseWithoutDescriptorsMs);
    return;
  }
  const std::optional<uint32_t> user = LocalUserOf(socket.get());
  const std::string host = HostOf(peer);
  if (!Admit(absl::StrCat(host, ":", ntohs(peer.sin6_port)),
             {socket.get(), InodeOf(socket.get()), user, user ? absl::StrCat(*user) : host})) {
    return;
  }
  Enable(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  serve(std::move(socket), user);
}

bool Acceptor::Admit(const std::string& peer, Accepted connection) {
  const std::lock_guard lock(mutex_);
  const auto has_room = [&] {
    return accepted_.size() < max_connections_ && counts_[connection.client] < max_connections_ / 2;
  };
  if (MonotonicNow() - counted_ns_ > (has_room() ? kRecountNs : kRecountAtLimitNs)) {
    std::erase_if(accepted_,
                  [](const auto& one) { return InodeOf(one.second.fd) != one.second.inode; });
    counts_.clear();
    for (const auto& [other, open] : accepted_) ++counts_[open.client];
    counted_ns_ = MonotonicNow();
  }
  if (!has_room()) return false;
  ++counts_[connection.client];
  accepted_[peer] = std::move(connection);
  return true;
}

std::optional<uint32_t> Acceptor::UserAt(const std::string& peer) const {
  const std::lock_guard lock(mutex_);
  const auto found = accepted_.find(peer);
  return found == accepted_.end() ? std::nullopt : found->second.user;
}

}  // namespace stepscope
