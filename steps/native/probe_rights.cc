#include "steps/native/probe_rights.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>

#include "collector/process/procfs.h"

namespace stepscope {
namespace {

// The loader refuses to load an executable as a library. Its having a loader of its own would not
// tell, since libc has one.
bool IsExecutable(const ElfFile& file) {
  const Elf64_Phdr* dynamic = file.FindSegment(PT_DYNAMIC);
  Elf64_Ehdr header{};
  if (dynamic == nullptr ||
      (ReadAt(file.fd(), 0, &header, sizeof header) && header.e_type == ET_EXEC))
    return true;
  Elf64_Dyn entry{};
  constexpr int kMostEntries = 1024;
  for (int i = 0; i < kMostEntries &&
                  ReadAt(file.fd(), dynamic->p_offset + i * sizeof entry, &entry, sizeof entry) &&
                  entry.d_tag != DT_NULL;
       ++i) {
    if (entry.d_tag == DT_FLAGS_1) return (entry.d_un.d_val & DF_1_PIE) != 0;
  }
  return false;
}

// Neither can be undone. In a user namespace below the user's, such as a rootless container's, the
// host's setuid programs have no effect.
bool CannotGainPrivileges(const TargetProcess& process) {
  const int32_t tid = process.LiveThread();
  const std::optional<TraceFacts> facts = TraceFacts::Of(tid);
  if (facts && !facts->namespaces.empty() &&
      facts->namespaces[0].id != process.rights->user_namespace)
    return true;
  // Each thread has the flag for itself, and any of them may exec.
  const std::vector<int> threads = ListThreads(process.pid);
  return !threads.empty() && std::ranges::all_of(threads, [](int thread) {
    return ProcStatus(thread).Numbers("NoNewPrivs") == std::vector<uint64_t>{1};
  });
}

}  // namespace

std::string WhyNotProbe(const TargetProcess& process, const ElfFile& file, const ProbePlan& plan) {
  // Even for root, since a symbol can name the middle of an instruction.
  if (plan.has_foreign_symbols)
    return "its debug file belongs to another user; give that file to root or to the program's "
           "owner";
  struct stat status{};
  if (process.rights->everything ||
      (fstat(file.fd(), &status) == 0 && status.st_uid == process.rights->uid))
    return "";
  if ((status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
      fgetxattr(file.fd(), "security.capability", nullptr, 0) > 0)
    return "only root may probe a privileged program";
  if (plan.has_given_sites) return "only root may probe another user's file by an address";
  if (IsExecutable(file) || CannotGainPrivileges(process)) return "";
  return "a setuid program could load this library; use sudo, or put setpriv --no-new-privs before "
         "the command that starts the job, which may be stepscope run";
}

}  // namespace stepscope
