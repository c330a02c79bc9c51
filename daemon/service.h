#ifndef STEPSCOPE_DAEMON_SERVICE_H_
#define STEPSCOPE_DAEMON_SERVICE_H_

#include <deque>
#include <mutex>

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
  // Ends the calls that still wait for their request.
  void Shutdown() { shutdown_.Raise(); }

  // Keeps, for `owner` to list, why a process that asked for it has no attachment.
  void NoteRefusal(const Rights& owner, int32_t pid, absl::string_view error);

 private:
  absl::Status Handle(int connection, const Caller& caller);
  absl::Status Attach(ProcessHandle target, Order order, const Caller& caller, int connection);
  absl::StatusOr<v1::AttachmentList> Detach(int32_t pid, const Rights& caller);
  v1::AttachmentList List(const Rights& caller);

  Attachments* attachments_;
  const Latch shutdown_;
  std::mutex mutex_;  // Guards `refusals_`.
  std::deque<std::pair<Rights, v1::Refusal>> refusals_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_SERVICE_H_
