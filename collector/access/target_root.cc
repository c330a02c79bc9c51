#include "collector/access/target_root.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace stepscope {
namespace {

constexpr int kMaxLinks = 16;
constexpr int kMaxFolders = 256;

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

UniqueFd TargetRoot::Locate(const std::string& path, uint64_t flags) const {
  const open_how how{.flags = O_PATH | O_CLOEXEC | flags,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  return UniqueFd(syscall(SYS_openat2, folder_->get(), path.c_str(), &how, sizeof how));
}

UniqueFd TargetRoot::Open(std::string path) const {
  if (!valid()) return {};
  if (rights_->everything) return OpenIfRegular(Locate(path, 0));
  // The last link is followed by hand, to learn which folder the file is really in.
  for (int links = 0; links < kMaxLinks; ++links) {
    const std::string folder_path = path.substr(0, path.rfind('/') + 1);
    UniqueFd folder = Locate("/" + folder_path, O_DIRECTORY);
    const UniqueFd place(
        openat(folder.get(), path.c_str() + folder_path.size(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    if (fstat(place.get(), &status) != 0 || !MayEnter(std::move(folder))) return {};
    if (!S_ISLNK(status.st_mode)) {
      return rights_->MayAccess(status, R_OK) ? OpenIfRegular(place) : UniqueFd();
    }
    char link[PATH_MAX] = {};
    if (readlinkat(place.get(), "", link, sizeof link - 1) <= 0) return {};
    path = link[0] == '/' ? link : folder_path + link;
  }
  return {};
}

bool TargetRoot::MayEnter(UniqueFd folder) const {
  struct stat root{};
  if (fstat(folder_->get(), &root) != 0) return false;
  for (int depth = 0; depth < kMaxFolders; ++depth) {
    struct stat status{};
    if (fstat(folder.get(), &status) != 0 || !rights_->MayAccess(status, X_OK)) return false;
    if (status.st_dev == root.st_dev && status.st_ino == root.st_ino) return true;
    folder = UniqueFd(openat(folder.get(), "..", O_PATH | O_CLOEXEC));
  }
  return false;
}

UniqueFd TargetRoot::OpenMapping(int tid, uint64_t start, uint64_t end) const {
  if (!valid()) return {};
  const UniqueFd place(open(absl::StrFormat("/proc/%d/map_files/%x-%x", tid, start, end).c_str(),
                            O_PATH | O_CLOEXEC));
  return place.valid() && rights_->MayTrace(tid) ? OpenIfRegular(place) : UniqueFd();
}

}  // namespace stepscope
