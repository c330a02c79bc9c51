#ifndef STEPSCOPE_DAEMON_STATE_SAVED_ATTACHMENTS_H_
#define STEPSCOPE_DAEMON_STATE_SAVED_ATTACHMENTS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "collector/access/rights.h"
#include "exporter/batch_sink.h"
#include "proto/state.pb.h"

namespace stepscope {

// The attachments to resume after a restart, a file each. Thread-safe.
class SavedAttachments {
 public:
  explicit SavedAttachments(std::string folder) : folder_(std::move(folder)) {}

  // A sink that saves how far the run has got. It must come before the others, so that no batch's
  // number is used twice. If it cannot save, the run goes on but will not be resumed.
  std::unique_ptr<BatchSink> Track(v1::SavedAttachment attachment) const;
  void Remove(const std::string& run_id) const;
  // A file that cannot be read gives an error. It is removed unless a newer version wrote it.
  std::vector<absl::StatusOr<v1::SavedAttachment>> Load() const;

 private:
  std::string folder_;
};

v1::SavedRights ToSaved(const Rights& rights);
Rights FromSaved(const v1::SavedRights& saved);

// The batch that closes a run which cannot be resumed.
v1::Batch LastBatchOf(const v1::SavedAttachment& attachment, v1::RunEnd::Reason reason,
                      const std::string& error, int64_t now_unix_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_STATE_SAVED_ATTACHMENTS_H_
