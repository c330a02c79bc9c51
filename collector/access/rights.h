#ifndef STEPSCOPE_COLLECTOR_ACCESS_RIGHTS_H_
#define STEPSCOPE_COLLECTOR_ACCESS_RIGHTS_H_

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace stepscope {

// What the kernel looks at when it decides who may trace a thread.
struct TraceFacts {
  struct UserNamespace {
    uint64_t id = 0;
    uint32_t owner = 0;
  };

  // For a process, those of a live thread. Nothing if it has ended, or is hidden from this one.
  static std::optional<TraceFacts> Of(int tid);

  std::array<uint32_t, 3> uids{};  // Real, effective and saved.
  std::array<uint32_t, 3> gids{};
  uint64_t capabilities = 0;  // Permitted.
  // Of its files in /proc: root, if it has changed its identity or has asked not to be traced.
  uint32_t file_owner = 0;
  std::vector<UserNamespace> namespaces;  // Its own first, then the ancestors.
};

// What the person for whom a run is made could see without the profiler.
struct Rights {
  // Of a process that has these ids, or had them when it connected to a socket. A `pid` of zero is
  // one outside this PID namespace.
  static absl::StatusOr<Rights> Of(int pid, uint32_t uid, uint32_t gid,
                                   std::vector<uint32_t> groups);
  // Of the user who started a process.
  static absl::StatusOr<Rights> OfOwner(int pid);

  // Why ptrace would be refused, as a clause about the process; empty if it would not. Security
  // modules are left out.
  std::string WhyNotTrace(const TraceFacts& target) const;
  bool MayTrace(int tid) const;
  // Whether it may end what `other` has started.
  bool Covers(const Rights& other) const {
    return everything || (!other.everything && other.uid == uid);
  }
  // By a file's mode alone. `access` is R_OK or X_OK.
  bool MayAccess(const struct stat& file, int access) const;

  bool everything = true;  // The rest then limits nothing.
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups;
  uint64_t capabilities = 0;
  uint64_t user_namespace = 0;
};
using RightsPtr = std::shared_ptr<const Rights>;

inline RightsPtr AllRights() { return std::make_shared<const Rights>(); }

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ACCESS_RIGHTS_H_
