#ifndef STEPSCOPE_DAEMON_LISTENER_H_
#define STEPSCOPE_DAEMON_LISTENER_H_

#include "daemon/service.h"

namespace stepscope {

// Serves root's connections, each on a thread of its own, until `stop_fd` is readable. Returns when
// every attachment has ended.
void ServeUntil(int listener, int stop_fd, Service* service);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_LISTENER_H_
