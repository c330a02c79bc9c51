#include "collector/access/target_root.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace stepscope {
namespace {

constexpr int kMaxLinks = 40;  // As in the kernel.
constexpr size_t kMaxFolders = 256;

// A device or a pipe is never opened: that alone can block, or set something off.
UniqueFd OpenIfRegular(const UniqueFd& place) {
  struct stat status{};
  if (fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(DescriptorPath(place.get()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

TargetRoot::TargetRoot(const std::string& path, RightsPtr rights) : rights_(std::move(rights)) {
  UniqueFd folder(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (folder.valid()) folder_ = std::make_shared<const UniqueFd>(std::move(folder));
}

TargetRoot TargetRoot::Of(int tid, RightsPtr rights) {
  TargetRoot root(absl::StrCat("/proc/", tid, "/root"), std::move(rights));
  // Afterwards, because the number may have passed to another process.
  if (root.valid() && !root.rights_->MayTrace(tid)) root.folder_ = nullptr;
  return root;
}

TargetRoot TargetRoot::Own() const {
  return rights_ == nullptr ? TargetRoot() : TargetRoot("/", rights_);
}

// The path is walked name by name. openat2 would do that in one call, but systemd's DynamicUser
// forbids it, and it would check the profiler's rights and not the user's.
UniqueFd TargetRoot::Open(std::string path) const {
  if (!valid()) return {};
  // ".." goes back through these, so a folder that is moved meanwhile leads nowhere else.
  std::vector<UniqueFd> folders;
  for (int links = 0; !path.empty() && folders.size() < kMaxFolders;) {
    const size_t length = std::min(path.find('/'), path.size());
    const std::string name = path.substr(0, length);
    path.erase(0, length + 1);
    if (name == ".." && !folders.empty()) folders.pop_back();
    if (name.empty() || name == "." || name == "..") continue;
    const int folder = folders.empty() ? folder_->get() : folders.back().get();
    struct stat status{};
    if (fstat(folder, &status) != 0 || !rights_->MayAccess(status, X_OK)) break;
    UniqueFd place(openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (fstat(place.get(), &status) != 0) break;
    if (S_ISLNK(status.st_mode)) {
      char link[PATH_MAX] = {};
      if (++links > kMaxLinks || readlinkat(place.get(), "", link, sizeof link - 1) <= 0) break;
      if (link[0] == '/') folders.clear();
      path = absl::StrCat(link, "/", path);
    } else if (!path.empty()) {
      folders.push_back(std::move(place));
    } else if (rights_->MayAccess(status, R_OK)) {
      return OpenIfRegular(place);
    }
  }
  return {};
}

UniqueFd TargetRoot::OpenMapping(int tid, uint64_t start, uint64_t end) const {
  if (!valid()) return {};
  const UniqueFd place(open(absl::StrFormat("/proc/%d/map_files/%x-%x", tid, start, end).c_str(),
                            O_PATH | O_CLOEXEC));
  return place.valid() && rights_->MayTrace(tid) ? OpenIfRegular(place) : UniqueFd();
}

}  // namespace stepscope
