#include "tools/cli/recording_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/status.h"
#include "tools/cli/output_file.h"

namespace stepscope {

absl::StatusOr<UniqueFd> OpenRecording(const std::string& path) {
  UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.valid()) return file;
  return WithRemedy(ErrnoError("cannot read ", path),
                    "give a file that run or attach wrote with -o");
}

absl::StatusOr<RecordingFile> RecordingFile::Open(const std::string& path) {
  ASSIGN_OR_RETURN(UniqueFd file, OpenRecording(path));
  if (lseek(file.get(), 0, SEEK_CUR) >= 0) return RecordingFile(path, std::move(file));
  ASSIGN_OR_RETURN(const OutputFile copy, OutputFile::Create(""));
  RETURN_IF_ERROR(CopyAll(file.get(), copy.fd()));
  return RecordingFile(path, copy.Reopen());
}

absl::Status RecordingFile::Read(const std::function<void(const v1::Batch&)>& visit) {
  lseek(file_.get(), 0, SEEK_SET);
  uint64_t left = state_ ? state_->batch_count : UINT64_MAX;
  ASSIGN_OR_RETURN(const RecordingState state,
                   ReadRecording(file_.get(), path_, [&](const v1::Batch& batch) {
                     if (left == 0) return;
                     --left;
                     for (const v1::Gap& gap : batch.gaps())
                       lost_samples_ += state_ ? 0 : gap.lost_sample_count();
                     visit(batch);
                   }));
  if (!state_) state_ = state;
  return absl::OkStatus();
}

}  // namespace stepscope
