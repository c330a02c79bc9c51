#ifndef STEPSCOPE_DAEMON_UPLINK_H_
#define STEPSCOPE_DAEMON_UPLINK_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/fleet_link.h"
#include "exporter/sender.h"

namespace stepscope {

// All that a daemon says to its orchestrator, under one config. The spool outlives it.
class Uplink {
 public:
  Uplink(std::unique_ptr<Client> client, Spool* spool, Attachments* attachments);
  ~Uplink() { client_->Cancel(); }

 private:
  const std::unique_ptr<Client> client_;
  Sender sender_;
  FleetLink fleet_link_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_UPLINK_H_
