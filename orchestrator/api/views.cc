#include <sstream>

#include "base/clock.h"
#include "base/status.h"
#include "base/version.h"
#include "exporter/formats/convert.h"
#include "orchestrator/api/api.h"
#include "orchestrator/store/chart_queries.h"
#include "orchestrator/store/node_table.h"
#include "orchestrator/store/profile_queries.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/view_queries.h"

namespace stepscope {

absl::Status Api::GetSession(const Call& call, const v1::GetSessionRequest& request,
                             v1::GetSessionResponse* response) {
  ASSIGN_OR_RETURN(const Permit permit, Admit(call, request, Right::kRead));
  RETURN_IF_ERROR(database_->Read([](Sql& sql) { return Ledger::Read(sql).status(); }));
  response->set_token_name(permit.name);
  response->set_version(kVersion);
  response->set_is_viewer(role_ == Role::kViewer);
  for (const auto& [run_id, name] : files_) {
    if (permit.only_user) break;
    v1::GetSessionResponse::File& file = *response->add_files();
    file.set_run_id(run_id);
    file.set_name(name);
  }
  response->set_may_attach(role_ != Role::kViewer &&
                           access_->Check(call.credentials, Right::kAttach).ok());
  return absl::OkStatus();
}

absl::Status Api::GetChart(const Call& call, const v1::GetChartRequest& request,
                           v1::GetChartResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::GetChart(sql, request, response); });
}

absl::Status Api::GetTypical(const Call& call, const v1::GetRunRequest& request,
                             v1::GetProfileResponse* response) {
  return Read(call, request,
              [&](Sql& sql) { return stepscope::GetTypical(sql, request, response); });
}

absl::Status Api::GetTimeline(const Call& call, const v1::GetTimelineRequest& request,
                              v1::GetTimelineResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return stepscope::GetTimeline(reader, request, [&] { return IsOver(call); }, response);
}

absl::Status Api::GetResources(const Call& call, const v1::GetResourcesRequest& request,
                               v1::GetResourcesResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return stepscope::GetResources(reader, request, [&] { return IsOver(call); }, response);
}

absl::Status Api::ExplainSteps(const Call& call, const v1::ExplainStepsRequest& request,
                               v1::ExplainStepsResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return ExplainStoredSteps(reader, request, [&] { return IsOver(call); }, response);
}

absl::Status Api::Compare(const Call& call, const v1::CompareRequest& request,
                          v1::CompareResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return CompareStoredRuns(reader, request, [&] { return IsOver(call); }, response);
}

absl::StatusOr<Download> Api::Export(const Call& call, const v1::ExportRequest& request) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  ASSIGN_OR_RETURN(const FileFormat* format, FindFileFormat(request.format()));
  const std::unique_lock only_one(exporting_, std::try_to_lock);
  if (!only_one)
    return absl::ResourceExhaustedError("another export is being made; try again in a moment");
  std::ostringstream out;
  RETURN_IF_ERROR(ExportStoredRun(reader, request, [&] { return IsOver(call); }, out));
  const std::string steps =
      !request.has_first_index() && !request.has_last_index()
          ? ""
          : absl::StrCat("-steps-", request.first_index(), "-",
                         request.has_last_index() ? absl::StrCat(request.last_index()) : "end");
  return Download{
      absl::StrCat(request.run_id(), steps, request.value() == "cpu" ? "-cpu" : "", format->suffix),
      std::move(out).str()};
}

absl::StatusOr<std::string> Api::RenderMetrics(const Call& call) {
  ASSIGN_OR_RETURN(const Permit permit, access_->Check(call.credentials, Right::kRead));
  if (permit.only_user) {
    const std::lock_guard lock(users_mutex_);
    const auto own = metrics_of_users_.find(*permit.only_user);
    if (own != metrics_of_users_.end()) return own->second.Render(MonotonicNow());
    return absl::PermissionDeniedError(
        absl::StrCat("user ", *permit.only_user,
                     " has no runs, and may not see others'; start the orchestrator with --reader ",
                     *permit.only_user));
  }
  absl::StatusOr<int64_t> nodes;
  const absl::Status read =
      database_->Read([&](Sql& sql) { return (nodes = CountConnectedNodes(sql)).status(); });
  return metrics_.Render(MonotonicNow()) +
         RenderGauge("database_up", "Whether the database answers and takes writes.",
                     read.ok() && Check().ok() ? 1 : 0) +
         (read.ok() ? RenderGauge("connected_nodes",
                                  "Daemons that are connected to any orchestrator of the database.",
                                  static_cast<double>(*nodes))
                    : "");
}

}  // namespace stepscope
