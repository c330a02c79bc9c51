#include "tools/cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/status.h"

namespace stepscope {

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
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    file.fd_ = UniqueFd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    std::error_code error;  // A link keeps pointing at the file.
    file.path_ = std::filesystem::canonical(path, error);
    if (error) file.path_ = path;
    const std::string draft =
        std::filesystem::path(file.path_).replace_filename(absl::StrCat(".stepscope.", getpid()));
    file.fd_ = UniqueFd(open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.fd_.valid()) file.draft_ = draft;
  }
  if (!file.fd_.valid()) {
    return WithRemedy(ErrnoError("cannot write ", path),
                      "give -o a file in a folder that you may write to");
  }
  return file;
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

absl::Status OutputFile::Commit() {
  if (!draft_.empty() && rename(draft_.c_str(), path_.c_str()) != 0) {
    return WithRemedy(ErrnoError("cannot replace ", path_), "give -o another file");
  }
  draft_.clear();
  return absl::OkStatus();
}

UniqueFd OutputFile::Reopen() const {
  struct stat status{};
  if (fstat(fd(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return UniqueFd(open(DescriptorPath(fd()).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace stepscope
