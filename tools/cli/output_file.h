#ifndef STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_
#define STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace stepscope {

// A file named by -o. What was there stays until Commit, so a failed command loses nothing.
class OutputFile {
 public:
  // With an empty path, a temporary file that has no name.
  static absl::StatusOr<OutputFile> Create(const std::string& path);
  OutputFile(OutputFile&& other) noexcept
      : fd_(std::move(other.fd_)),
        path_(std::move(other.path_)),
        draft_(std::exchange(other.draft_, "")) {}
  ~OutputFile();

  int fd() const { return fd_.get(); }
  // Puts the file in its place. It can be written further.
  absl::Status Commit();
  // A new descriptor at the file's start. Invalid for a pipe or a device.
  UniqueFd Reopen() const;

 private:
  OutputFile() = default;

  UniqueFd fd_;
  std::string path_;
  std::string draft_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_OUTPUT_FILE_H_
