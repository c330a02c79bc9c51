#ifndef STEPSCOPE_DAEMON_SERVICE_H_
#define STEPSCOPE_DAEMON_SERVICE_H_

#include <map>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/attachments.h"
#include "daemon/caller.h"
#include "daemon/control_socket.h"

namespace stepscope {

// Answers control requests, each within its caller's rights. Thread-safe.
class Service {
 public:
  explicit Service(Attachments* attachments) : attachments_(attachments) {}

  // Serves one connection. For an attach in the foreground it returns when that has ended.
  void Serve(UniqueFd connection, const Caller& caller);
  // Ends the caller's attachments to a process, or the one that is named, and waits for them.
  absl::StatusOr<v1::AttachmentList> Detach(int32_t pid, const std::string& run_id,
                                            const Rights& caller);
  // Ends the calls that still wait for their request.
  void Shutdown() { shutdown_.Raise(); }

 private:
  absl::Status Handle(int connection, const Caller& caller);
  absl::Status Attach(ProcessHandle target, Order order, const Caller& caller, int connection);
  absl::Status Dump(const ProcessHandle& target, const Caller& caller, int connection);
  absl::Status CheckYamaFor(const Caller& caller, const ProcessHandle& target) const;
  v1::AttachmentList List(const Rights& caller);

  Attachments* attachments_;
  const Latch shutdown_;
  std::mutex dumps_mutex_;  // Guards the map.
  // A user's dumps take turns, which bounds their memory. One that hangs holds up no other user.
  std::map<uint32_t, std::mutex> dump_of_user_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_SERVICE_H_
