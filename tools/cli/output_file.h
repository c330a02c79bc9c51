#ifndef STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_
#define STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_

#include <sys/stat.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// A file named by -o. It is written as FILE.partial, and what was at FILE stays until Commit, so a
// failed command loses nothing. Its descriptor holds a lock that keeps a second writer out.
class OutputFile {
 public:
  // With an empty path, a temporary file that has no name.
  static absl::StatusOr<OutputFile> Create(const std::string& path);
  OutputFile(OutputFile&& other) noexcept
      : fd_(std::move(other.fd_)),
        path_(std::move(other.path_)),
        draft_(std::exchange(other.draft_, "")),
        would_replace_(other.would_replace_) {}
  ~OutputFile();

  int fd() const { return fd_.get(); }
  // Whether Commit would take the place of a file that has content.
  bool would_replace() const { return would_replace_; }

  // Puts the file in its place. It can be written further.
  absl::Status Commit();
  // These two give a file a name such as FILE.failed or FILE.old.2, and return that name.
  absl::StatusOr<std::string> KeepAsFailed();
  absl::StatusOr<std::string> KeepOldFile() const;

  // A new descriptor at the file's start. Invalid for a pipe or a device.
  UniqueFd Reopen() const;

 private:
  OutputFile() = default;
  absl::Status OpenSpecial(const std::string& path);
  absl::Status OpenDraft();
  void SetOwnerAndMode(const std::optional<struct stat>& old) const;

  UniqueFd fd_;
  std::string path_;
  std::string draft_;
  bool would_replace_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_
