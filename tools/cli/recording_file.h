#ifndef STEPSCOPE_TOOLS_CLI_RECORDING_FILE_H_
#define STEPSCOPE_TOOLS_CLI_RECORDING_FILE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "exporter/recording.h"
#include "proto/batch.h"

namespace stepscope {

absl::StatusOr<UniqueFd> OpenRecording(const std::string& path);

// A recording that can be read more than once, even if it comes through a pipe or still grows.
class RecordingFile {
 public:
  static absl::StatusOr<RecordingFile> Open(const std::string& path);
  // `file` must be able to seek.
  RecordingFile(std::string path, UniqueFd file) : path_(std::move(path)), file_(std::move(file)) {}

  // Valid while this object stays where it is.
  BatchSource source() { return std::bind_front(&RecordingFile::Read, this); }
  // These two are as of the first reading.
  RecordingState state() const { return state_.value_or(RecordingState()); }
  uint64_t lost_samples() const { return lost_samples_; }

 private:
  absl::Status Read(const std::function<void(const v1::Batch&)>& visit);

  std::string path_;
  UniqueFd file_;
  std::optional<RecordingState> state_;
  uint64_t lost_samples_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TOOLS_CLI_RECORDING_FILE_H_
