#ifndef STEPSCOPE_DAEMON_SERVICE_H_
#define STEPSCOPE_DAEMON_SERVICE_H_

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/attachment.h"
#include "daemon/control_socket.h"

namespace stepscope {

// Answers control requests and owns the attachments that they start. Thread-safe.
class Service {
 public:
  struct Options {
    KernelFeatures features;
    std::shared_ptr<BatchSink> orchestrator;  // May be null.
    std::function<void(const std::string&)> log = [](const std::string&) {};
  };
  // The options that come from the environment: STEPSCOPE_WITHOUT.
  static absl::StatusOr<Options> DefaultOptions();

  explicit Service(Options options) : options_(std::move(options)) {}

  // Serves one connection. For an attach it returns when the attachment has ended, even one that
  // has gone to the background.
  void Serve(UniqueFd connection);
  // Ends every attachment and refuses new ones. Calls of Serve then return.
  void Shutdown();

 private:
  absl::Status Handle(UniqueFd& connection);
  absl::Status Attach(const v1::AttachRequest& request, ProcessHandle target, UniqueFd recording,
                      UniqueFd& connection);
  absl::StatusOr<v1::ControlReply> Detach(int32_t pid);
  absl::StatusOr<std::shared_ptr<KernelProbes>> Kernel();
  std::vector<std::shared_ptr<Attachment>> Attachments();

  const Options options_;
  const Latch shutdown_;
  std::mutex mutex_;  // Guards all below.
  std::weak_ptr<KernelProbes> kernel_;
  std::vector<std::shared_ptr<Attachment>> attachments_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_SERVICE_H_
