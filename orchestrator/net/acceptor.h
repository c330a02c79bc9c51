#ifndef STEPSCOPE_ORCHESTRATOR_NET_ACCEPTOR_H_
#define STEPSCOPE_ORCHESTRATOR_NET_ACCEPTOR_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"

namespace stepscope {

// Whether listening at HOST:PORT would go beyond loopback. True for a name that does not resolve.
bool ReachesOtherHosts(const std::string& address);

// Accepts a server's TCP connections, up to a limit, and learns which local user has made each. No
// one user or remote address gets more than half of them. Thread-safe.
class Acceptor {
 public:
  using Serve = std::function<void(UniqueFd socket, std::optional<uint32_t> user)>;

  // Null if it cannot listen there. Port 0 picks a free one.
  static std::unique_ptr<Acceptor> Listen(const std::string& address, size_t max_connections);
  ~Acceptor() { Stop(); }

  int port() const { return port_; }
  // `serve` gets non-blocking sockets, on the acceptor's thread.
  void Start(Serve serve);
  void Stop();
  // For an open connection from "127.0.0.1:40000" or "[::1]:40000".
  std::optional<uint32_t> UserAt(const std::string& peer) const;

 private:
  // The server closes its sockets without telling, so they are recognised by their inodes.
  struct Accepted {
    int fd = -1;
    ino_t inode = 0;
    std::optional<uint32_t> user;
    std::string client;
  };

  explicit Acceptor(size_t max_connections) : max_connections_(max_connections) {}
  void AcceptOn(int listener, const Serve& serve);
  bool Admit(const std::string& peer, Accepted connection);

  const size_t max_connections_;
  std::vector<UniqueFd> listeners_;
  int port_ = 0;
  const Latch stop_;
  mutable std::mutex mutex_;                  // Guards these three.
  std::map<std::string, Accepted> accepted_;  // By peer.
  std::map<std::string, size_t> counts_;      // By client.
  int64_t counted_ns_ = 0;
  std::thread thread_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_NET_ACCEPTOR_H_
