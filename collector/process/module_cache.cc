#include "collector/process/module_cache.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/one_off_work.h"

namespace stepscope {
namespace {

constexpr size_t kRecentModules = 64;

// Every process has the same vDSO, so this one's own serves.
ModulePtr OwnVdso() {
  UniqueFd copy(memfd_create("vdso", MFD_CLOEXEC));
  for (const MappedRange& range : ReadMaps(getpid())) {
    if (range.start != getauxval(AT_SYSINFO_EHDR)) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
    const auto* image = reinterpret_cast<const char*>(range.start);
    WriteAll(copy.get(), {image, range.end - range.start}).IgnoreError();
  }
  return std::make_shared<Module>("[vdso]", ElfFile::Open(std::move(copy)), TargetRoot());
}

// The mapped file itself, not whatever has its name now. Devices are not compared, because overlay
// file systems and btrfs show other ones in /proc than to stat.
UniqueFd OpenMapped(int tid, const MappedRange& range, const std::string& path,
                    const TargetRoot& root) {
  const auto is_it = [&](const UniqueFd& file) {
    struct stat status{};
    return fstat(file.get(), &status) == 0 && status.st_ino == range.inode;
  };
  if (UniqueFd file = root.OpenMapping(tid, range.start, range.end); is_it(file)) return file;
  if (UniqueFd file = root.Open(path); is_it(file)) return file;
  // A loader maps all of a file at first, and then trims that mapping.
  for (const MappedRange& now : ReadMaps(tid)) {
    if (now.inode != range.inode || now.device != range.device) continue;
    if (UniqueFd file = root.OpenMapping(tid, now.start, now.end); is_it(file)) return file;
  }
  return {};
}

}  // namespace

CodeRegion ModuleCache::RegionFor(int tid, const MappedRange& range) {
  CodeRegion region{.start = range.start, .end = range.end, .module = ModuleFor(tid, range)};
  if (region.module == nullptr) return region;
  const ElfFile* file = region.module->file();
  const std::optional<uint64_t> address =
      file == nullptr
          ? range.file_offset
          : file->CodeAddressOf(range.file_offset, range.start, range.end - range.start);
  if (!address) region.module = nullptr;  // Data that the process has made executable.
  region.bias = range.start - address.value_or(range.start);
  return region;
}

ModulePtr ModuleCache::ModuleFor(int tid, const MappedRange& range) {
  if (range.path == "[vdso]") {
    if (vdso_ == nullptr) vdso_ = OwnVdso();
    return vdso_;
  }
  if (range.inode == 0) return nullptr;
  const FileId id{range.device, range.inode};
  if (ModulePtr module = Cached(id)) return module;
  const OneOffWork one_off;
  const std::string path(absl::StripSuffix(range.path, " (deleted)"));
  const TargetRoot& root = RootOf(tid);
  ModulePtr module = Adopt(OpenMapped(tid, range, path, root), path, root);
  Remember(id, module);
  return module;
}

ModulePtr ModuleCache::OpenPath(int tid, const std::string& path) {
  const TargetRoot& root = RootOf(tid);
  const ModulePtr module = Adopt(root.Open(path), path, root);
  return module->file() == nullptr ? nullptr : module;
}

// A process that has gone already most likely had the same root as the one before it.
const TargetRoot& ModuleCache::RootOf(int tid) {
  if (TargetRoot root = TargetRoot::Of(tid, rights_); root.valid()) latest_root_ = std::move(root);
  return latest_root_;
}

ModulePtr ModuleCache::Cached(const FileId& id) {
  const auto found = modules_.find(id);
  ModulePtr module = found == modules_.end() ? nullptr : found->second.lock();
  return module != nullptr && module->file() != nullptr && !module->file()->Changed() ? module
                                                                                      : nullptr;
}

ModulePtr ModuleCache::Adopt(UniqueFd file, const std::string& path, const TargetRoot& root) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return std::make_shared<Module>(path, nullptr, TargetRoot());
  const FileId id{status.st_dev, status.st_ino};
  if (ModulePtr module = Cached(id)) return module;
  ModulePtr module = std::make_shared<Module>(path, ElfFile::Open(std::move(file)), root);
  Remember(id, module);
  return module;
}

void ModuleCache::Remember(const FileId& id, const ModulePtr& module) {
  if (module->file() == nullptr) return;
  if (modules_.size() % 256 == 255) {
    absl::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
  }
  modules_[id] = module;
  if (std::ranges::count(recent_, module) == 0) recent_.push_back(module);
  if (recent_.size() > kRecentModules) recent_.pop_front();
}

}  // namespace stepscope
