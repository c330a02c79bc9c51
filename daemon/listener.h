#ifndef STEPSCOPE_DAEMON_LISTENER_H_
#define STEPSCOPE_DAEMON_LISTENER_H_

#include <cstdint>
#include <future>
#include <list>

#include "daemon/service.h"

namespace stepscope {

// Serves each connection on a thread of its own. Its destructor waits for them.
class Listener {
 public:
  Listener(UniqueFd socket, Service* service);

  // Call Accept when it is readable.
  int fd() const { return socket_.get(); }
  void Accept();
  // Callers then find no daemon.
  void Close() { socket_.Reset(); }

 private:
  struct Call {
    Rights caller;
    std::future<void> served;
  };

  absl::Status CheckRoom(const Rights& caller);

  UniqueFd socket_;
  Service* service_;
  const bool serves_others_;
  std::list<Call> calls_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_LISTENER_H_
