#include "tools/cli/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/status.h"
#include "tools/cli/sudo_user.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// In a shell, the reader of a named pipe is often started just after its writer.
constexpr std::chrono::seconds kWaitForReader(5);
// systemd lets go of a background run's file a moment after the run has ended.
constexpr std::chrono::milliseconds kWaitForLock(200);

template <typename Condition>
bool ComesTrueWithin(std::chrono::milliseconds time, Condition condition) {
  constexpr std::chrono::milliseconds kPause(10);
  for (; !condition(); time -= kPause) {
    if (time.count() <= 0) return false;
    std::this_thread::sleep_for(kPause);
  }
  return true;
}

// True also on a file system that has no locks.
bool TakeLock(const UniqueFd& file, int kind) {
  return flock(file.get(), kind | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool IsAt(const UniqueFd& file, const std::string& path) {
  std::error_code ignored;
  return fs::equivalent(DescriptorPath(file.get()), path, ignored);
}

// As /dev/stdout does. The shell has opened that file, perhaps to append to it.
bool NamesADescriptor(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

// In a folder such as /tmp, anyone could have put a file of theirs in wait.
bool MayBePlanted(const std::string& path, const struct stat& file) {
  std::error_code ignored;
  const fs::perms folder =
      fs::status(fs::absolute(path, ignored).parent_path(), ignored).permissions();
  return file.st_uid != geteuid() && file.st_uid != SudoUser::Get().value_or(SudoUser()).uid &&
         (folder & fs::perms::sticky_bit) != fs::perms::none;
}

absl::Status CannotWrite(const std::string& path) {
  return WithRemedy(ErrnoError("cannot write ", path),
                    "give -o a file in a folder that you may write to");
}

absl::Status InUse(const std::string& path) {
  return absl::AlreadyExistsError(absl::StrCat("another stepscope is writing ", path,
                                               "; give -o another file, or wait for its end"));
}

absl::StatusOr<std::string> MoveToFreeName(const std::string& path, const std::string& stem) {
  std::string name = stem;
  std::error_code ignored;
  for (int number = 2; fs::exists(fs::symlink_status(name, ignored)); ++number)
    name = absl::StrCat(stem, ".", number);
  if (rename(path.c_str(), name.c_str()) != 0) return CannotWrite(name);
  return name;
}

}  // namespace

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path) {
  OutputFile file;
  if (path.empty()) {
    const char* folder = std::getenv("TMPDIR");
    std::string name = absl::StrCat(folder == nullptr ? "/tmp" : folder, "/stepscope.XXXXXX");
    file.fd_ = UniqueFd(mkostemp(name.data(), O_CLOEXEC));
    if (!file.fd_.valid())
      return WithRemedy(ErrnoError("cannot create ", name), "give -o FILE, or set TMPDIR");
    unlink(name.c_str());
    return file;
  }
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) return CannotWrite(path);
  if (exists && (!S_ISREG(status.st_mode) || NamesADescriptor(path))) {
    RETURN_IF_ERROR(file.OpenSpecial(path));
    return file;
  }
  std::error_code error;  // A link keeps pointing at the file.
  file.path_ = fs::is_symlink(path, error) && exists ? fs::canonical(path, error).string() : path;
  RETURN_IF_ERROR(file.OpenDraft());
  // Only now, since another writer's draft may have just taken this name.
  const UniqueFd old(open(file.path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!old.valid() && errno != ENOENT) return CannotWrite(path);
  const bool has_old = fstat(old.get(), &status) == 0;
  if (has_old && !ComesTrueWithin(kWaitForLock, [&] { return TakeLock(old, LOCK_SH); }))
    return InUse(path);
  file.would_replace_ = has_old && status.st_size > 0;
  file.SetOwnerAndMode(has_old ? std::optional(status) : std::nullopt);
  return file;
}

absl::Status OutputFile::OpenSpecial(const std::string& path) {
  const auto has_answer = [&] {
    fd_ = UniqueFd(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK));
    return fd_.valid() || errno != ENXIO;
  };
  if (!ComesTrueWithin(kWaitForReader, has_answer))
    return absl::UnavailableError(absl::StrCat("nothing reads ", path, "; start its reader first"));
  struct stat status{};
  if (fstat(fd(), &status) != 0 || fcntl(fd(), F_SETFL, O_APPEND) != 0) return CannotWrite(path);
  if (!MayBePlanted(path, status)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      path, " is another user's, who would get what is written; give -o another file"));
}

absl::Status OutputFile::OpenDraft() {
  const std::string draft = path_ + ".partial";
  // One that a killed command has left may be all that there is of its run.
  if (const UniqueFd left(open(draft.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
      left.valid()) {
    if (!TakeLock(left, LOCK_EX) || !IsAt(left, draft)) return InUse(path_);
    RETURN_IF_ERROR(MoveToFreeName(draft, path_ + ".failed").status());
  }
  fd_ = UniqueFd(open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd_.valid()) return errno == EEXIST ? InUse(draft) : CannotWrite(path_);
  if (!TakeLock(fd_, LOCK_EX) || !IsAt(fd_, draft)) return InUse(path_);
  draft_ = draft;
  return absl::OkStatus();
}

void OutputFile::SetOwnerAndMode(const std::optional<struct stat>& old) const {
  const SudoUser user = SudoUser::Get().value_or(SudoUser{geteuid(), UINT32_MAX});
  const bool follows_old = old && !MayBePlanted(path_, *old);
  // A file system may refuse either call. The file then stays private.
  const uid_t owner = follows_old && geteuid() == 0 ? old->st_uid : user.uid;
  const bool has_group = fchown(fd(), owner, follows_old ? old->st_gid : user.gid) == 0;
  if (follows_old) fchmod(fd(), old->st_mode & (has_group ? 0666 : 0606));
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status OutputFile::Commit() {
  if (draft_.empty()) return absl::OkStatus();
  // A network file system may tell of a full disk only now.
  if ((would_replace_ && fsync(fd()) != 0) || rename(draft_.c_str(), path_.c_str()) != 0)
    return WithRemedy(ErrnoError("cannot replace ", path_), "give -o another file");
  draft_.clear();
  would_replace_ = false;
  return absl::OkStatus();
}

absl::StatusOr<std::string> OutputFile::KeepAsFailed() {
  return MoveToFreeName(std::exchange(draft_, ""), path_ + ".failed");
}

absl::StatusOr<std::string> OutputFile::KeepOldFile() const {
  return MoveToFreeName(path_, path_ + ".old");
}

UniqueFd OutputFile::Reopen() const {
  struct stat status{};
  if (fstat(fd(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(DescriptorPath(fd()).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace stepscope
