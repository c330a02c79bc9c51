#ifndef STEPSCOPE_COLLECTOR_FEED_FEATURES_H_
#define STEPSCOPE_COLLECTOR_FEED_FEATURES_H_

#include "absl/status/statusor.h"
#include "collector/feed/kernel_version.h"

namespace stepscope {

// Features that some hosts lack. Each is used if it is allowed here and the host has it.
struct KernelFeatures {
  // All but those that the variable STEPSCOPE_WITHOUT lists, as in "sched_exit,uprobe_multi".
  static absl::StatusOr<KernelFeatures> FromEnvironment();

  bool bpf = true;  // The others need it.
  bool sched_exit = true;
  bool uprobes = true;
  bool uprobe_multi = true;
  bool watchpoints = true;
  bool marks = false;  // Of named steps. It is set where the BPF programs can see them.
  // How many times as long a block copy takes beside a watchpoint, from STEPSCOPE_COPY_SLOWDOWN.
  int copy_slowdown = 0;  // 0 to have it measured.
  // STEPSCOPE_KERNEL can state it, for a kernel that has fixes from a later one.
  KernelVersion kernel;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_FEED_FEATURES_H_
