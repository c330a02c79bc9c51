#ifndef STEPSCOPE_TOOLS_CLI_DAEMON_LINK_H_
#define STEPSCOPE_TOOLS_CLI_DAEMON_LINK_H_

#include <memory>
#include <span>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/flags.h"
#include "daemon/control_socket.h"

namespace stepscope {

// A connection for one request: to a daemon, or to the daemon's own code on a thread here.
class DaemonLink {
 public:
  // An empty `socket` means the default one.
  static absl::StatusOr<DaemonLink> Connect(const std::string& socket);
  // Whether a command whose Connect has failed so should do the work itself.
  static bool MayDoWithout(const std::string& socket, const absl::Status& failure) {
    return socket.empty() && absl::IsNotFound(failure);
  }
  explicit DaemonLink(UniqueFd connection, std::jthread own_service = {})
      : own_service_(std::move(own_service)), connection_(std::move(connection)) {}

  int fd() const { return connection_.get(); }
  bool serves_self() const { return own_service_.joinable(); }
  // Makes Call return kCancelled once `fd` is readable.
  void InterruptOn(int fd) { interrupt_fd_ = fd; }
  // Sends the request and waits for the first reply, or returns kDeadlineExceeded.
  absl::StatusOr<v1::ControlReply> Call(v1::ControlRequest request,
                                        std::span<const int> descriptors,
                                        std::vector<UniqueFd>* received = nullptr);
  // An error reply comes as an error.
  absl::StatusOr<v1::ControlReply> Receive(std::vector<UniqueFd>* received = nullptr);
  // Asks for a foreground attachment's end. Replies go on until it has ended.
  void HangUp();

 private:
  std::jthread own_service_;  // Ends once the connection has closed, so it is declared first.
  UniqueFd connection_;
  int interrupt_fd_ = -1;
};

void AddSocketFlag(FlagSet& flags, std::string* socket);

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_DAEMON_LINK_H_
