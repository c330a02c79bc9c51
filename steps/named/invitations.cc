#include "steps/named/invitations.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"

namespace stepscope {
namespace {

void SetLock(const UniqueFd& file, int16_t type, int32_t byte) {
  struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  fcntl(file.get(), F_OFD_SETLK, &lock);
}

}  // namespace

void Invitations::Invite(const TargetProcess& process) {
  if (guests_.contains(process.pid)) return;
  UniqueFd file(
      open(absl::StrCat("/proc/", process.LiveThread(), "/ns/pid").c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file.valid() || fstat(file.get(), &status) != 0) return;
  Namespace& space = spaces_[status.st_ino];
  if (space.guests++ == 0) space.file = std::move(file);
  const int32_t inner_pid = process.inner_pid != 0 ? process.inner_pid : process.pid;
  guests_[process.pid] = {status.st_ino, inner_pid};
  SetLock(space.file, F_RDLCK, inner_pid);
}

void Invitations::Withdraw(int32_t pid) {
  const auto guest = guests_.extract(pid);
  if (!guest) return;
  const auto space = spaces_.find(guest.mapped().space);
  SetLock(space->second.file, F_UNLCK, guest.mapped().inner_pid);
  if (--space->second.guests == 0) spaces_.erase(space);
}

}  // namespace stepscope
