#include "collector/access/rights.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "collector/process/procfs.h"

namespace stepscope {
namespace {

constexpr uint64_t kMayTraceAll = uint64_t{1} << CAP_SYS_PTRACE;

std::vector<TraceFacts::UserNamespace> NamespacesOf(const std::string& process) {
  std::vector<TraceFacts::UserNamespace> chain;
  UniqueFd level(open(absl::StrCat("/proc/", process, "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  for (struct stat status{}; fstat(level.get(), &status) == 0;
       level = UniqueFd(ioctl(level.get(), NS_GET_PARENT))) {
    uid_t owner = 0;
    ioctl(level.get(), NS_GET_OWNER_UID, &owner);
    chain.push_back({status.st_ino, owner});
  }
  return chain;
}

// Zero on a kernel without user namespaces.
uint64_t IdOf(const std::vector<TraceFacts::UserNamespace>& chain) {
  return chain.empty() ? 0 : chain[0].id;
}

bool AllAre(const std::array<uint32_t, 3>& ids, uint32_t id) {
  return std::ranges::count(ids, id) == std::ssize(ids);
}

std::optional<TraceFacts> FactsOfThread(int tid) {
  TraceFacts facts{.namespaces = NamespacesOf(absl::StrCat(tid))};
  const ProcStatus status(tid);
  const std::vector<uint64_t> uids = status.Numbers("Uid");
  const std::vector<uint64_t> gids = status.Numbers("Gid");
  struct stat file{};
  // A thread that has let go of its memory has no line for that, and its files are root's.
  if (uids.size() < 3 || gids.size() < 3 || status.Numbers("VmSize").empty() ||
      stat(absl::StrCat("/proc/", tid, "/status").c_str(), &file) != 0) {
    return std::nullopt;
  }
  std::copy_n(uids.begin(), 3, facts.uids.begin());
  std::copy_n(gids.begin(), 3, facts.gids.begin());
  facts.capabilities = status.Mask("CapPrm");
  facts.file_owner = file.st_uid;
  return facts;
}

}  // namespace

std::optional<TraceFacts> TraceFacts::Of(int tid) {
  if (std::optional<TraceFacts> facts = FactsOfThread(tid)) return facts;
  for (const int other : ListThreads(tid)) {
    if (std::optional<TraceFacts> facts = FactsOfThread(other)) return facts;
  }
  return std::nullopt;
}

absl::StatusOr<Rights> Rights::Of(int pid, uint32_t uid, uint32_t gid,
                                  std::vector<uint32_t> groups) {
  const uint64_t own_namespace = IdOf(NamespacesOf("self"));
  Rights rights{uid == 0, uid, gid, std::move(groups), 0, own_namespace};
  if (pid == 0) return rights;
  // A profiler that may not see the namespace can reach no process that its caller could not.
  if (const uint64_t id = IdOf(NamespacesOf(absl::StrCat(pid)))) rights.user_namespace = id;
  const ProcStatus status(pid);
  const std::vector<uint64_t> uids = status.Numbers("Uid");
  if (uids.size() < 2 || uids[1] != uid || status.Numbers("VmSize").empty()) {
    return absl::PermissionDeniedError(
        "the calling process has ended or has changed its user; run the command again");
  }
  const bool at_home = rights.user_namespace == own_namespace;
  // It may have run another program since it connected, which cannot add to the ambient set.
  rights.capabilities = status.Mask(uid == 0 || !at_home ? "CapEff" : "CapAmb");
  rights.everything = at_home && uid == 0 && (rights.capabilities & kMayTraceAll) != 0;
  return rights;
}

absl::StatusOr<Rights> Rights::OfOwner(int pid) {
  const ProcStatus status(pid);
  const std::vector<uint64_t> uids = status.Numbers("Uid");
  const std::vector<uint64_t> gids = status.Numbers("Gid");
  const std::vector<uint64_t> groups = status.Numbers("Groups");
  if (uids.size() < 2 || gids.size() < 2) return absl::NotFoundError("the process has ended");
  if (uids[0] != uids[1] || gids[0] != gids[1]) {
    return absl::PermissionDeniedError("it is a setuid or setgid program; attach to it as root");
  }
  return Of(pid, uids[0], gids[0], {groups.begin(), groups.end()});
}

// As __ptrace_may_access and cap_ptrace_access_check in the kernel.
std::string Rights::WhyNotTrace(const TraceFacts& target) const {
  if (everything) return "";
  const auto mine =
      std::ranges::find(target.namespaces, user_namespace, &TraceFacts::UserNamespace::id);
  const bool found = mine != target.namespaces.end();
  const bool below = found && mine != target.namespaces.begin();
  // The owner of a user namespace has every capability in it.
  const bool capable =
      (found && (capabilities & kMayTraceAll) != 0) || (below && mine[-1].owner == uid);
  if (capable && (target.file_owner != 0 || uid == 0)) return "";
  if (!AllAre(target.uids, uid)) {
    return target.uids[0] == uid ? "is a setuid program" : "belongs to another user";
  }
  if (!AllAre(target.gids, gid)) return "runs with another group";
  if (IdOf(target.namespaces) != user_namespace) return "is in another user namespace";
  if ((target.capabilities & ~capabilities) != 0) return "has capabilities that you lack";
  return target.file_owner == uid ? "" : "has changed its user, or has asked not to be traced";
}

bool Rights::MayTrace(int tid) const {
  if (everything) return true;
  const std::optional<TraceFacts> facts = TraceFacts::Of(tid);
  return facts && WhyNotTrace(*facts).empty();
}

bool Rights::MayAccess(const struct stat& file, int access) const {
  const bool in_group = file.st_gid == gid || std::ranges::count(groups, file.st_gid) > 0;
  const int shift = file.st_uid == uid ? 6 : in_group ? 3 : 0;
  return everything || (file.st_mode >> shift & access) != 0;
}

}  // namespace stepscope
