#include "daemon/caller.h"

#include <linux/magic.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/status.h"

namespace stepscope {
namespace {

constexpr int64_t kKernelFileSystems[] = {PROC_SUPER_MAGIC,    SYSFS_MAGIC,   CGROUP_SUPER_MAGIC,
                                          CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC,
                                          SECURITYFS_MAGIC,    BPF_FS_MAGIC,  SELINUX_MAGIC,
                                          ANON_INODE_FS_MAGIC, BINFMTFS_MAGIC};

std::vector<uint32_t> GroupsOf(int connection) {
  socklen_t size = 0;
  getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<uint32_t> groups(size / sizeof(uint32_t));
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  return groups;
}

}  // namespace

absl::StatusOr<Caller> Caller::Of(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return WithRemedy(ErrnoError("cannot tell who is calling"), "try again");
  }
  ASSIGN_OR_RETURN(Rights rights, Rights::Of(peer.pid, peer.uid, peer.gid, GroupsOf(connection)));
  return Caller{std::move(rights), peer.pid};
}

absl::Status Caller::CheckOutput(int fd) const {
  struct stat file{};
  struct statfs system{};
  if (rights.everything) return absl::OkStatus();
  if (fstat(fd, &file) == 0 && fstatfs(fd, &system) == 0) {
    const bool is_sink = S_ISCHR(file.st_mode) && (file.st_rdev == makedev(MEM_MAJOR, 3) ||
                                                   file.st_rdev == makedev(MEM_MAJOR, 7));
    const bool is_plain =
        S_ISREG(file.st_mode) && std::ranges::count(kKernelFileSystems, system.f_type) == 0;
    if (is_sink || is_plain || S_ISFIFO(file.st_mode)) return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      "the daemon writes to no device or special file; give -o an ordinary file or a pipe");
}

absl::Status CheckYama(int64_t scope, bool is_descendant) {
  if (scope == 0 || (scope == 1 && is_descendant)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("no permission: kernel.yama.ptrace_scope is ", scope,
                   ", so you could not trace the process; use ",
                   scope == 1 ? "stepscope run, STEPSCOPE=1 or " : "",
                   "sudo, or have yama = no set under [users] in the daemon's config"));
}

}  // namespace stepscope
