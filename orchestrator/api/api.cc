#include "orchestrator/api/api.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "base/systemd.h"
#include "orchestrator/store/job_findings.h"
#include "orchestrator/store/node_table.h"
#include "orchestrator/store/paging.h"
#include "orchestrator/store/profile_queries.h"
#include "orchestrator/store/run_queries.h"
#include "orchestrator/store/run_row.h"
#include "orchestrator/store/run_search.h"
#include "orchestrator/store/schema.h"
#include "orchestrator/store/step_queries.h"

namespace stepscope {
namespace {

using google::protobuf::Message;

constexpr size_t kMaxRequestBytes = 64 << 10;
constexpr uint32_t kLongestWaitSeconds = 60;
constexpr size_t kMaxUsersWithMetrics = 256;

// PostgreSQL's text cannot have one.
bool HasZeroByte(const Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const Field*> fields;
  access.ListFields(message, &fields);
  return std::ranges::any_of(fields, [&](const Field* field) {
    if (field->is_repeated()) return false;
    if (field->type() == Field::TYPE_MESSAGE) return HasZeroByte(access.GetMessage(message, field));
    return field->type() == Field::TYPE_STRING &&
           access.GetString(message, field).find('\0') != std::string::npos;
  });
}

absl::Status Stopping() {
  return absl::UnavailableError("the orchestrator is stopping; call again, after the last id seen");
}

}  // namespace

Api::Api(Database* database, const Access* access, Role role)
    : database_(database), access_(access), role_(role) {}

void Api::Stored(const std::vector<const v1::Batch*>& batches) {
  for (const v1::Batch* batch : batches) metrics_.Observe(*batch, MonotonicNow());
  events_.Notify();
  if (!access_->goes_by_local_user()) return;
  const std::lock_guard lock(users_mutex_);
  for (const v1::Batch* batch : batches) {
    const uint32_t uid = batch->run().owner_uid();
    if (uid != 0 && RunOwner::OnThisHost(uid).Owns(batch->run()) &&
        (metrics_of_users_.size() < kMaxUsersWithMetrics || metrics_of_users_.contains(uid))) {
      metrics_of_users_[uid].Observe(*batch, MonotonicNow());
    }
  }
}

absl::Status Api::Check() {
  RETURN_IF_ERROR(database_->RecentWriteFailure());
  return database_->Read([](Sql& sql) { return Ledger::Read(sql).status(); });
}

absl::StatusOr<Permit> Api::Admit(const Call& call, const Message& request, Right right) const {
  ASSIGN_OR_RETURN(Permit permit, access_->Check(call.credentials, right));
  if (request.ByteSizeLong() > kMaxRequestBytes)
    return absl::InvalidArgumentError("the request is over 64 KiB; shorten its names");
  if (HasZeroByte(request))
    return absl::InvalidArgumentError("the request has a zero byte in its text; take that out");
  return permit;
}

absl::StatusOr<RunReader> Api::ReaderFor(const Call& call, const Message& request) const {
  ASSIGN_OR_RETURN(const Permit permit, Admit(call, request, Right::kRead));
  return permit.only_user ? RunReader(database_, RunOwner::OnThisHost(*permit.only_user))
                          : RunReader(database_);
}

absl::Status Api::Read(const Call& call, const Message& request, Database::Body body) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return reader.Read(body);
}

void Api::Ingest(v1::IngestRequest request, IngestQueue::Done done) {
  absl::StatusOr<std::unique_ptr<Delivery>> delivery = Delivery::Of(std::move(request));
  if (!delivery.ok()) return done(delivery.status());
  ingest_.Push(*std::move(delivery), std::move(done));
}

absl::Status Api::ListRuns(const Call& call, const v1::ListRunsRequest& request,
                           v1::ListRunsResponse* response) {
  return Read(call, request,
              [&](Sql& sql) { return stepscope::ListRuns(sql, request, call.room, response); });
}

absl::Status Api::GetRun(const Call& call, const v1::GetRunRequest& request,
                         v1::GetRunResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::GetRun(sql, request, response); });
}

absl::Status Api::ListSteps(const Call& call, const v1::ListStepsRequest& request,
                            v1::ListStepsResponse* response) {
  return Read(call, request,
              [&](Sql& sql) { return stepscope::ListSteps(sql, request, {call.room}, response); });
}

absl::Status Api::GetStep(const Call& call, const v1::GetStepRequest& request,
                          v1::GetStepResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::GetStep(sql, request, response); });
}

absl::Status Api::GetProfile(const Call& call, const v1::StepFilter& request,
                             v1::GetProfileResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  return stepscope::GetProfile(reader, request, [&] { return IsOver(call); }, response);
}

absl::Status Api::ListFindings(const Call& call, const v1::ListFindingsRequest& request,
                               v1::ListFindingsResponse* response) {
  return Read(call, request,
              [&](Sql& sql) { return stepscope::ListFindings(sql, request, response); });
}

absl::Status Api::ListGaps(const Call& call, const v1::RunPageRequest& request,
                           v1::ListGapsResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::ListGaps(sql, request, response); });
}

absl::Status Api::ListRollups(const Call& call, const v1::RunPageRequest& request,
                              v1::ListRollupsResponse* response) {
  return Read(call, request,
              [&](Sql& sql) { return stepscope::ListRollups(sql, request, call.room, response); });
}

absl::Status Api::ListJobs(const Call& call, const v1::PageRequest& request,
                           v1::ListJobsResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::ListJobs(sql, request, response); });
}

absl::Status Api::GetJob(const Call& call, const v1::GetJobRequest& request,
                         v1::GetJobResponse* response) {
  return Read(call, request, [&](Sql& sql) { return stepscope::GetJob(sql, request, response); });
}

absl::Status Api::ListEvents(const Call& call, const v1::EventsRequest& request,
                             v1::ListEventsResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  const int64_t deadline_ns =
      MonotonicNow() + std::min(request.wait_seconds(), kLongestWaitSeconds) * kSecond;
  const auto is_over = [&] { return MonotonicNow() >= deadline_ns || IsOver(call); };
  for (v1::EventsRequest next = request;; next.clear_from_now()) {
    RETURN_IF_ERROR(EventLog::List(reader, next, call.room, response));
    next.set_after_id(response->last_id());
    do {
      if (!response->events().empty() || is_over()) return absl::OkStatus();
    } while (!response->has_more() && !events_.Wait(response->last_id()));
  }
}

absl::Status Api::Subscribe(const Call& call, const v1::EventsRequest& request,
                            const std::function<bool(const v1::ListEventsResponse&)>& send) {
  v1::EventsRequest next = request;
  next.set_limit(kMaxPageSize);
  // The first page returns at once, so that the caller knows from when it is subscribed. Each page
  // checks the token again, which may have been withdrawn.
  for (next.clear_wait_seconds(); !IsOver(call); next.set_wait_seconds(10)) {
    v1::ListEventsResponse page;
    RETURN_IF_ERROR(ListEvents(call, next, &page));
    RETURN_IF_ERROR(access_->Check(call.credentials, Right::kRead).status());
    if (!send(page)) break;
    next.clear_from_now();
    next.set_after_id(page.last_id());
  }
  return Stopping();
}

absl::Status Api::ReadBatches(const Call& call, const v1::ReadBatchesRequest& request,
                              const std::function<bool(const v1::Batch&)>& send) {
  absl::StatusOr<RunRow> run;
  RETURN_IF_ERROR(Read(call, request, [&](Sql& sql) {
    return (run = RunRow::Find(sql, request.run_id())).status();
  }));
  for (int64_t sequence = 0; !IsOver(call);) {
    absl::StatusOr<v1::Batch> batch;
    const absl::Status status = database_->Read(
        [&](Sql& sql) { return (batch = ReadBatchFrom(sql, run->key, sequence)).status(); });
    if (!status.ok()) return absl::IsNotFound(status) ? absl::OkStatus() : status;
    *batch->mutable_run() = run->info;
    if (!send(*batch)) break;
    sequence = static_cast<int64_t>(batch->sequence()) + 1;
  }
  return Stopping();
}

absl::Status Api::ListNodes(const Call& call, const v1::ListNodesRequest& request,
                            v1::ListNodesResponse* response) {
  ASSIGN_OR_RETURN(const RunReader reader, ReaderFor(call, request));
  RETURN_IF_ERROR(reader.Read(
      [&](Sql& sql) { return stepscope::ListNodes(sql, request, call.room, response); }));
  const std::optional<RunOwner>& owner = reader.owner();
  if (!owner) return absl::OkStatus();
  for (v1::Node& node : *response->mutable_nodes()) {
    auto& runs = *node.mutable_status()->mutable_runs();
    runs.erase(std::remove_if(runs.begin(), runs.end(),
                              [&](const v1::Run& run) { return !owner->Owns(run); }),
               runs.end());
    node.mutable_status()->clear_searches();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Progress>> Api::Command(const Call& call, const std::string& node,
                                                       int32_t pid, v1::NodeCommand command) {
  ASSIGN_OR_RETURN(const Permit permit, Admit(call, command, Right::kAttach));
  command.set_caller(permit.name);
  if (node.empty() || pid <= 0)
    return absl::InvalidArgumentError("the request lacks its node or its pid; give both");
  auto outcome = switchboard_.Command(node, command, [&] { return IsOver(call); });
  Log(Severity::kInfo,
      absl::StrCat(command.has_attach() ? "attach to" : "detach from", " process ", pid, " on ",
                   node, command.caller().empty() ? "" : " by token ", command.caller(), ": ",
                   outcome.ok() ? "done" : outcome.status().message()));
  RETURN_IF_ERROR(outcome.status());
  return std::vector(outcome->attachments().begin(), outcome->attachments().end());
}

absl::Status Api::ListProcesses(const Call& call, const v1::ListProcessesRequest& request,
                                v1::ListProcessesResponse* response) {
  ASSIGN_OR_RETURN(const Permit permit, Admit(call, request, Right::kAttach));
  if (request.node().empty())
    return absl::InvalidArgumentError("the request lacks its node; give one");
  v1::NodeCommand command;
  command.set_caller(permit.name);
  *command.mutable_list_processes() = request;
  ASSIGN_OR_RETURN(const v1::CommandResult result,
                   switchboard_.Command(request.node(), command, [&] { return IsOver(call); }));
  *response = result.processes();
  return absl::OkStatus();
}

absl::Status Api::Attach(const Call& call, const v1::NodeAttachRequest& request,
                         v1::NodeAttachResponse* response) {
  v1::NodeCommand command;
  *command.mutable_attach() = request;
  ASSIGN_OR_RETURN(const auto started, Command(call, request.node(), request.pid(), command));
  if (!started.empty()) *response->mutable_attachment() = started[0];
  return absl::OkStatus();
}

absl::Status Api::Detach(const Call& call, const v1::NodeDetachRequest& request,
                         v1::NodeDetachResponse* response) {
  v1::NodeCommand command;
  *command.mutable_detach() = request;
  ASSIGN_OR_RETURN(const auto ended, Command(call, request.node(), request.pid(), command));
  response->mutable_attachments()->Add(ended.begin(), ended.end());
  return absl::OkStatus();
}

}  // namespace stepscope
