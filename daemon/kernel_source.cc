#include "daemon/kernel_source.h"

#include "base/status.h"
#include "daemon/memory_account.h"

namespace stepscope {

absl::StatusOr<std::shared_ptr<KernelProbes>> KernelSource::Take() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<KernelProbes> probes = spare_ != nullptr ? std::move(spare_) : in_use_.lock();
  if (probes == nullptr) {
    ASSIGN_OR_RETURN(probes, KernelProbes::Load(features_));
  }
  in_use_ = probes;
  return probes;
}

absl::StatusOr<std::shared_ptr<KernelProbes>> KernelSource::Prepare() {
  const std::lock_guard lock(mutex_);
  if (std::shared_ptr<KernelProbes> probes = in_use_.lock()) return probes;
  if (spare_ == nullptr) {
    ASSIGN_OR_RETURN(spare_, KernelProbes::Load(features_));
    MemoryAccount::Trim();  // Loading reads all of the kernel's types.
  }
  return spare_;
}

}  // namespace stepscope
