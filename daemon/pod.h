#ifndef STEPSCOPE_DAEMON_POD_H_
#define STEPSCOPE_DAEMON_POD_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "proto/events.pb.h"

namespace stepscope {

// The pod of Kubernetes that a process is in. The kubelet names a pod's cgroup by its UID, and its
// folder of logs NAMESPACE_NAME_UID, so this needs no call to the cluster and no word of the pod's.
std::optional<v1::Pod> PodOf(int pid);
// Takes the text of /proc/PID/cgroup.
std::optional<v1::Pod> FindPod(absl::string_view cgroups, const std::string& logs_folder);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_POD_H_
