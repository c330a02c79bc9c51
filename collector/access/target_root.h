#ifndef STEPSCOPE_COLLECTOR_ACCESS_TARGET_ROOT_H_
#define STEPSCOPE_COLLECTOR_ACCESS_TARGET_ROOT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"
#include "collector/access/rights.h"

namespace stepscope {

// A file system as a process sees it. It opens only regular files, and only those that `rights`
// could read, so that a path or a link from a target leads to nothing that its user cannot have.
class TargetRoot {
 public:
  // Opens nothing.
  TargetRoot() = default;
  // Not valid if the thread has ended, or `rights` may not trace it.
  static TargetRoot Of(int tid, RightsPtr rights);

  bool valid() const { return folder_ != nullptr; }
  // The profiler's own root, with the same rights.
  TargetRoot Own() const;
  // Neither ".." nor a symbolic link leads out of the root.
  UniqueFd Open(std::string path) const;
  // The file that a thread has mapped there, even if it has been deleted.
  UniqueFd OpenMapping(int tid, uint64_t start, uint64_t end) const;

 private:
  TargetRoot(const std::string& path, RightsPtr rights);

  std::shared_ptr<const UniqueFd> folder_;
  RightsPtr rights_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ACCESS_TARGET_ROOT_H_
