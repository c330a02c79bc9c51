#ifndef STEPSCOPE_DAEMON_STATE_KEPT_RECORDINGS_H_
#define STEPSCOPE_DAEMON_STATE_KEPT_RECORDINGS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "collector/access/rights.h"
#include "exporter/batch_sink.h"
#include "proto/control.pb.h"

namespace stepscope {

// The recordings of runs that have nowhere else to go, as USER/RUN.steps. Thread-safe.
class KeptRecordings {
 public:
  explicit KeptRecordings(std::string folder) : folder_(std::move(folder)) {}

  // Begins a run's recording, or goes on with it. Its owner's oldest ones are removed to keep all
  // of them within `max_bytes`; the sink fails once those that are being written pass that.
  absl::StatusOr<std::unique_ptr<BatchSink>> Write(const Rights& owner, const std::string& run_id,
                                                   int64_t max_bytes) const;
  // The caller's own, or for root all. Newest first, without those that are being written.
  std::vector<v1::KeptRecording> List(const Rights& caller, size_t limit) const;
  // For reading.
  absl::StatusOr<UniqueFd> Open(const Rights& caller, const std::string& run_id) const;

 private:
  std::string OwnFolderOf(const Rights& rights) const;
  std::string FolderOf(const Rights& caller) const;

  std::string folder_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_STATE_KEPT_RECORDINGS_H_
