#ifndef STEPSCOPE_DAEMON_KERNEL_SOURCE_H_
#define STEPSCOPE_DAEMON_KERNEL_SOURCE_H_

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "collector/collector.h"

namespace stepscope {

// Gives all attachments one set of BPF programs, which goes with the last of them. Thread-safe.
class KernelSource {
 public:
  explicit KernelSource(const KernelFeatures& features) : features_(features) {}

  // An error says why there is no BPF.
  absl::StatusOr<std::shared_ptr<KernelProbes>> Take();
  // Like Take, but the programs stay loaded for the next one, which then does not wait for the
  // kernel's verifier. They do not run until then.
  absl::StatusOr<std::shared_ptr<KernelProbes>> Prepare();

  const KernelFeatures& features() const { return features_; }

 private:
  const KernelFeatures features_;
  std::mutex mutex_;  // Guards these two.
  std::weak_ptr<KernelProbes> in_use_;
  std::shared_ptr<KernelProbes> spare_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_KERNEL_SOURCE_H_
