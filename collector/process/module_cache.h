#ifndef STEPSCOPE_COLLECTOR_PROCESS_MODULE_CACHE_H_
#define STEPSCOPE_COLLECTOR_PROCESS_MODULE_CACHE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "collector/elf/module.h"
#include "collector/process/address_space.h"
#include "collector/process/procfs.h"

namespace stepscope {

// Opens the files that processes map, each once. Used by one thread.
class ModuleCache {
 public:
  explicit ModuleCache(RightsPtr rights) : rights_(std::move(rights)) {}

  // The region for a range that thread `tid` has, or had a moment ago.
  CodeRegion RegionFor(int tid, const MappedRange& range);
  // A file that `tid` is expected to map, by its path there. Null unless it is an ELF file.
  ModulePtr OpenPath(int tid, const std::string& path);

 private:
  using FileId = std::pair<uint64_t, uint64_t>;  // Device and inode.

  ModulePtr ModuleFor(int tid, const MappedRange& range);
  ModulePtr Cached(const FileId& id);
  const TargetRoot& RootOf(int tid);
  ModulePtr Adopt(UniqueFd file, const std::string& path, const TargetRoot& root);
  void Remember(const FileId& id, const ModulePtr& module);

  const RightsPtr rights_;
  TargetRoot latest_root_;
  absl::flat_hash_map<FileId, std::weak_ptr<const Module>> modules_;
  // Keeps the files of short-lived processes from being parsed again for each.
  std::deque<ModulePtr> recent_;
  ModulePtr vdso_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_MODULE_CACHE_H_
