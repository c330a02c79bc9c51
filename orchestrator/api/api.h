#ifndef STEPSCOPE_ORCHESTRATOR_API_API_H_
#define STEPSCOPE_ORCHESTRATOR_API_API_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "orchestrator/api/access.h"
#include "orchestrator/api/metrics.h"
#include "orchestrator/api/switchboard.h"
#include "orchestrator/store/event_log.h"
#include "orchestrator/store/ingest_queue.h"
#include "proto/fleet.pb.h"
#include "proto/views.pb.h"

namespace stepscope {

// What a transport knows of one call.
struct Call {
  Credentials credentials;
  size_t room = 0;  // For the reply's items.
  std::function<bool()> is_cancelled;
};

struct Download {
  std::string file_name;
  std::string bytes;
};

// The services of the .proto files, whichever way they are called. Each method checks its caller's
// right. Thread-safe.
class Api {
 public:
  enum class Role : uint8_t { kOrchestrator, kViewer };

  Api(Database* database, const Access* access, Role role);

  // For a viewer, before it serves.
  void set_files(std::map<std::string, std::string> names_by_run) {
    files_ = std::move(names_by_run);
  }

  const Access& access() const { return *access_; }
  Switchboard& switchboard() { return switchboard_; }
  Metrics& metrics() { return metrics_; }
  // Whether the database answers, takes writes, and has the version that this program knows.
  absl::Status Check();
  // Makes the calls that wait return.
  void Stop() { stopping_ = true; }

  // Never waits. The caller has checked the right, ahead of parsing.
  void Ingest(v1::IngestRequest request, IngestQueue::Done done);

  absl::Status ListRuns(const Call& call, const v1::ListRunsRequest& request,
                        v1::ListRunsResponse* response);
  absl::Status GetRun(const Call& call, const v1::GetRunRequest& request,
                      v1::GetRunResponse* response);
  absl::Status ListSteps(const Call& call, const v1::ListStepsRequest& request,
                         v1::ListStepsResponse* response);
  absl::Status GetStep(const Call& call, const v1::GetStepRequest& request,
                       v1::GetStepResponse* response);
  absl::Status GetProfile(const Call& call, const v1::StepFilter& request,
                          v1::GetProfileResponse* response);
  absl::Status ListFindings(const Call& call, const v1::ListFindingsRequest& request,
                            v1::ListFindingsResponse* response);
  absl::Status ListGaps(const Call& call, const v1::RunPageRequest& request,
                        v1::ListGapsResponse* response);
  absl::Status ListRollups(const Call& call, const v1::RunPageRequest& request,
                           v1::ListRollupsResponse* response);
  absl::Status ListJobs(const Call& call, const v1::PageRequest& request,
                        v1::ListJobsResponse* response);
  absl::Status GetJob(const Call& call, const v1::GetJobRequest& request,
                      v1::GetJobResponse* response);
  absl::Status ListEvents(const Call& call, const v1::EventsRequest& request,
                          v1::ListEventsResponse* response);
  // `send` returns false when the caller has gone. It is never called within a transaction.
  absl::Status Subscribe(const Call& call, const v1::EventsRequest& request,
                         const std::function<bool(const v1::ListEventsResponse&)>& send);
  absl::Status ReadBatches(const Call& call, const v1::ReadBatchesRequest& request,
                           const std::function<bool(const v1::Batch&)>& send);

  absl::Status GetSession(const Call& call, const v1::GetSessionRequest& request,
                          v1::GetSessionResponse* response);
  absl::Status GetChart(const Call& call, const v1::GetChartRequest& request,
                        v1::GetChartResponse* response);
  absl::Status GetTypical(const Call& call, const v1::GetRunRequest& request,
                          v1::GetProfileResponse* response);
  absl::Status GetResources(const Call& call, const v1::GetResourcesRequest& request,
                            v1::GetResourcesResponse* response);
  absl::Status GetTimeline(const Call& call, const v1::GetTimelineRequest& request,
                           v1::GetTimelineResponse* response);
  absl::Status ExplainSteps(const Call& call, const v1::ExplainStepsRequest& request,
                            v1::ExplainStepsResponse* response);
  absl::Status Compare(const Call& call, const v1::CompareRequest& request,
                       v1::CompareResponse* response);
  absl::StatusOr<Download> Export(const Call& call, const v1::ExportRequest& request);
  absl::StatusOr<std::string> RenderMetrics(const Call& call);

  absl::Status ListNodes(const Call& call, const v1::ListNodesRequest& request,
                         v1::ListNodesResponse* response);
  absl::Status Attach(const Call& call, const v1::NodeAttachRequest& request,
                      v1::NodeAttachResponse* response);
  absl::Status Detach(const Call& call, const v1::NodeDetachRequest& request,
                      v1::NodeDetachResponse* response);
  absl::Status ListProcesses(const Call& call, const v1::ListProcessesRequest& request,
                             v1::ListProcessesResponse* response);

 private:
  absl::StatusOr<Permit> Admit(const Call& call, const google::protobuf::Message& request,
                               Right right) const;
  absl::StatusOr<RunReader> ReaderFor(const Call& call,
                                      const google::protobuf::Message& request) const;
  absl::Status Read(const Call& call, const google::protobuf::Message& request,
                    Database::Body body);
  absl::StatusOr<std::vector<v1::Progress>> Command(const Call& call, const std::string& node,
                                                    int32_t pid, v1::NodeCommand command);
  void Stored(const std::vector<const v1::Batch*>& batches);
  bool IsOver(const Call& call) const { return stopping_ || call.is_cancelled(); }

  Database* database_;
  const Access* access_;
  const Role role_;
  std::map<std::string, std::string> files_;
  std::mutex exporting_;  // Bounds the memory that exports take.
  Metrics metrics_;
  std::mutex users_mutex_;
  std::map<uint32_t, Metrics> metrics_of_users_;  // While access goes by local user.
  std::atomic<bool> stopping_ = false;            // Orders nothing else.
  EventLog events_{database_};
  IngestQueue ingest_{database_, std::bind_front(&Api::Stored, this)};
  Switchboard switchboard_{database_};
};

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_API_API_H_
