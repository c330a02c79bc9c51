#include "daemon/state/kept_recordings.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "exporter/recording.h"

namespace stepscope {
namespace {

constexpr size_t kMaxFilesOfAUser = 1000;
constexpr char kSuffix[] = ".steps";

struct File {
  std::filesystem::path path;
  int64_t bytes;
  int64_t modified_ns;
};

// Newest first.
std::vector<File> FilesUnder(const std::string& folder) {
  std::vector<File> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (struct stat status{};
        entry->path().extension() == kSuffix && stat(entry->path().c_str(), &status) == 0) {
      files.push_back({entry->path(), status.st_size,
                       status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec});
    }
  }
  std::ranges::sort(files, std::greater(), &File::modified_ns);
  return files;
}

// A writer holds its file's lock.
UniqueFd OpenIfEnded(const File& file) {
  UniqueFd fd(open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
  return flock(fd.get(), LOCK_SH | LOCK_NB) == 0 ? std::move(fd) : UniqueFd();
}

// Returns whether what is left fits.
bool MakeRoom(const std::string& folder, int64_t max_bytes) {
  std::vector<File> files = FilesUnder(folder);
  int64_t bytes = 0;
  for (const File& file : files) bytes += file.bytes;
  for (; !files.empty() && (bytes > max_bytes || files.size() > kMaxFilesOfAUser);
       files.pop_back()) {
    if (OpenIfEnded(files.back()).valid() && unlink(files.back().path.c_str()) == 0)
      bytes -= files.back().bytes;
  }
  return bytes <= max_bytes;
}

class BoundedWriter final : public BatchSink {
 public:
  BoundedWriter(UniqueFd file, std::string folder, int64_t max_bytes)
      : fd_(file.get()),
        writer_(ResumeRecordingWriter(std::move(file))),
        folder_(std::move(folder)),
        max_bytes_(max_bytes) {}

  absl::Status Write(const v1::Batch& batch) override {
    RETURN_IF_ERROR(writer_->Write(batch));
    const off_t size = lseek(fd_, 0, SEEK_CUR);
    if (size < next_check_) return absl::OkStatus();
    next_check_ = size + max_bytes_ / 100;
    if (MakeRoom(folder_, max_bytes_)) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "the recording stops early, because the daemon keeps ", FormatBytes(max_bytes_),
        " for each user; give -o FILE, or raise keep under [daemon] in its config"));
  }

 private:
  const int fd_;
  const std::unique_ptr<BatchSink> writer_;
  const std::string folder_;
  const int64_t max_bytes_;
  off_t next_check_ = 0;
};

}  // namespace

// A root who may not trace everything, as in a container, is another user than the host's.
std::string KeptRecordings::OwnFolderOf(const Rights& rights) const {
  return absl::StrCat(folder_, "/", rights.everything ? "root" : absl::StrCat(rights.uid));
}

std::string KeptRecordings::FolderOf(const Rights& caller) const {
  return caller.everything ? folder_ : OwnFolderOf(caller);
}

absl::StatusOr<std::unique_ptr<BatchSink>> KeptRecordings::Write(const Rights& owner,
                                                                 const std::string& run_id,
                                                                 int64_t max_bytes) const {
  const std::string folder = OwnFolderOf(owner);
  mkdir(folder.c_str(), 0700);
  const std::string path = absl::StrCat(folder, "/", run_id, kSuffix);
  UniqueFd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file.valid())
    return WithRemedy(ErrnoError("the daemon cannot write ", path), "give -o FILE");
  flock(file.get(), LOCK_EX);
  return std::make_unique<BoundedWriter>(std::move(file), folder, max_bytes);
}

std::vector<v1::KeptRecording> KeptRecordings::List(const Rights& caller, size_t limit) const {
  std::vector<v1::KeptRecording> recordings;
  for (const File& file : FilesUnder(FolderOf(caller))) {
    if (recordings.size() == limit) break;
    absl::StatusOr<v1::Run> run = ReadRunOfRecording(OpenIfEnded(file).get());
    if (!run.ok()) continue;
    *recordings.emplace_back().mutable_run() = *std::move(run);
    recordings.back().set_bytes(file.bytes);
  }
  return recordings;
}

absl::StatusOr<UniqueFd> KeptRecordings::Open(const Rights& caller,
                                              const std::string& run_id) const {
  for (const File& file : FilesUnder(FolderOf(caller))) {
    if (file.path.stem() != run_id) continue;
    if (UniqueFd fd(open(file.path.c_str(), O_RDONLY | O_CLOEXEC)); fd.valid()) return fd;
  }
  return absl::NotFoundError(
      absl::StrCat("the daemon keeps no recording '", ValidUtf8(run_id, 64),
                   "' for you; see stepscope list, or add --orchestrator if it was sent to one"));
}

}  // namespace stepscope
