#ifndef STEPSCOPE_EXPORTER_RECORDING_H_
#define STEPSCOPE_EXPORTER_RECORDING_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "exporter/batch_sink.h"

namespace stepscope {

// The recording file. Numbers are 32-bit little-endian.
//
//   "STEPSCOPE\r\n\x1a"  version  { length  zstd frame of one stepscope.v1.Batch }...
//
// Each frame has a checksum and is written in one call, so after a crash the file is readable up to
// its last whole batch.
inline constexpr uint32_t kRecordingVersion = 1;

std::unique_ptr<BatchSink> MakeRecordingWriter(UniqueFd file);

// Goes on after the last whole batch of a recording that has been begun, or else begins one.
std::unique_ptr<BatchSink> ResumeRecordingWriter(UniqueFd file);

// From the first batch alone.
absl::StatusOr<v1::Run> ReadRunOfRecording(int fd);

struct RecordingState {
  uint64_t batch_count = 0;
  // Empty if the recording ends with its run's last batch. Otherwise one line on why not.
  std::string remark;
  bool damaged = false;  // There are bytes after the last whole batch.
};

// Calls `visit` on each valid batch in turn, up to any damage. It is an error if there is none.
// `name` is the file's, for messages.
absl::StatusOr<RecordingState> ReadRecording(int fd, absl::string_view name,
                                             const std::function<void(const v1::Batch&)>& visit);

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_RECORDING_H_
