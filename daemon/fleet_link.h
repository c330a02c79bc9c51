#ifndef STEPSCOPE_DAEMON_FLEET_LINK_H_
#define STEPSCOPE_DAEMON_FLEET_LINK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/worker_thread.h"
#include "daemon/attachments.h"
#include "exporter/client.h"
#include "exporter/spool.h"
#include "proto/fleet.pb.h"

namespace stepscope {

// The control stream that a daemon keeps open to its orchestrator: it tells of the node, and takes
// commands if the config allows them. Cancel the client before destroying it.
class FleetLink {
 public:
  FleetLink(Client* client, const Spool* spool, Attachments* attachments)
      : client_(client), spool_(spool), attachments_(attachments) {}

 private:
  // Returns when the stream has ended.
  int64_t Converse();
  v1::NodeStatus Status() const;
  absl::Status Obey(const v1::NodeCommand& command, v1::CommandResult* result);

  Client* client_;
  const Spool* spool_;
  Attachments* attachments_;
  Backoff backoff_;
  absl::StatusCode said_ = absl::StatusCode::kOk;
  WorkerThread thread_{[this] { return Converse(); }};
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_FLEET_LINK_H_
