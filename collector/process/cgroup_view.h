#ifndef STEPSCOPE_COLLECTOR_PROCESS_CGROUP_VIEW_H_
#define STEPSCOPE_COLLECTOR_PROCESS_CGROUP_VIEW_H_

#include <map>
#include <string>

#include "absl/strings/string_view.h"

namespace stepscope {

// Cgroups under the paths that the host knows them by, whatever cgroup namespace this process has.
//
// In a container, /proc names another pod's cgroup from the container's own, as "/../../pod2/b",
// and gives "/../../.." as the root of a mount of the host's cgroups. The container's own cgroup is
// then the folder three levels below that mount which lists this process, say "/pods/pod1/a". So
// the other is "/pods/pod2/b". Without such a mount, paths stay as /proc gives them.
class CgroupView {
 public:
  static const CgroupView& Own();
  // Takes the text of a process's "mountinfo" and "cgroup" files, and its id.
  CgroupView(absl::string_view mounts, absl::string_view own_cgroups, int pid);

  // As /proc/TID/cgroup. Empty if the thread has ended, or is too near its end to tell.
  std::string CgroupsOf(int tid) const;
  std::string WithHostPaths(absl::string_view cgroups) const;
  // The lines of mountinfo for cgroups, with roots that agree with those paths.
  const std::string& mounts() const { return mounts_; }

 private:
  // The host's path of the namespace's root, by a hierarchy's controllers.
  std::map<std::string, std::string, std::less<>> roots_;
  std::string mounts_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_CGROUP_VIEW_H_
