#include "daemon/run_outputs.h"

#include "base/status.h"
#include "base/systemd.h"
#include "exporter/recording.h"

namespace stepscope {

std::optional<Notice> RunOutputs::Choose(v1::SavedAttachment* saved) const {
  const bool has_lost_file = saved->has_own_file() && !file_.valid();
  saved->set_has_own_file(file_.valid());
  if (state_ != nullptr && !file_.valid() && (has_lost_file || setup_->orchestrator == nullptr))
    saved->set_kept(true);
  if (!has_lost_file) return std::nullopt;
  return Notice{Notice::Code::kOutputFileLost};
}

absl::StatusOr<std::vector<std::shared_ptr<BatchSink>>> RunOutputs::Open(
    const v1::SavedAttachment& saved) {
  std::vector<std::shared_ptr<BatchSink>> sinks;
  const std::string& id = saved.run().id();
  if (saved.kept()) {
    ASSIGN_OR_RETURN(sinks.emplace_back(),
                     state_->kept.Write(FromSaved(saved.rights()), id, setup_->config.daemon.keep));
  }
  const bool is_resumed = saved.has_position();
  const bool background = saved.request().background();
  // Whatever a file has, the spool then has too.
  const bool is_exported = setup_ != nullptr && setup_->orchestrator != nullptr;
  if (is_exported) sinks.insert(sinks.begin(), setup_->orchestrator);
  if (state_ != nullptr && (background || is_exported))
    sinks.insert(sinks.begin(), state_->saved.Track(saved));
  if (background && file_.valid() && !is_resumed) systemd::Hold(id, file_.get());
  if (file_.valid()) {
    sinks.push_back(is_resumed ? ResumeRecordingWriter(std::move(file_))
                               : MakeRecordingWriter(std::move(file_)));
  }
  if (setup_ != nullptr && setup_->extras)
    std::ranges::move(setup_->extras(saved), std::back_inserter(sinks));
  return sinks;
}

void RunOutputs::Forget(const StateDir& state, const std::string& run_id) {
  state.saved.Remove(run_id);
  systemd::Drop(run_id);
}

}  // namespace stepscope
