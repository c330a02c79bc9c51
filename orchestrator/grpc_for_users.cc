#include "base/grpc_util.h"
#include "orchestrator/grpc_services.h"
#include "proto/fleet.grpc.pb.h"
#include "proto/query.grpc.pb.h"
#include "proto/views.grpc.pb.h"

namespace stepscope {
namespace {

using grpc::ServerContext;

// Clients take 4 MiB by default.
constexpr size_t kReplyRoom = 3 << 20;

Call CallOf(ServerContext* context, const Acceptor* acceptor) {
  return {CredentialsOf(*context, *acceptor), kReplyRoom,
          [context] { return context->IsCancelled(); }};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define STEPSCOPE_UNARY(Method, Request, Response)                                                \
  grpc::Status Method(ServerContext* context, const v1::Request* request, v1::Response* response) \
      override {                                                                                  \
    return ToGrpc(api_->Method(CallOf(context, acceptor_), *request, response));                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

class QueryService final : public v1::QueryService::Service {
 public:
  QueryService(Api* api, const Acceptor* acceptor) : api_(api), acceptor_(acceptor) {}

  STEPSCOPE_UNARY(ListRuns, ListRunsRequest, ListRunsResponse)
  STEPSCOPE_UNARY(GetRun, GetRunRequest, GetRunResponse)
  STEPSCOPE_UNARY(ListSteps, ListStepsRequest, ListStepsResponse)
  STEPSCOPE_UNARY(GetStep, GetStepRequest, GetStepResponse)
  STEPSCOPE_UNARY(GetProfile, StepFilter, GetProfileResponse)
  STEPSCOPE_UNARY(ListFindings, ListFindingsRequest, ListFindingsResponse)
  STEPSCOPE_UNARY(ListGaps, RunPageRequest, ListGapsResponse)
  STEPSCOPE_UNARY(ListRollups, RunPageRequest, ListRollupsResponse)
  STEPSCOPE_UNARY(ListJobs, PageRequest, ListJobsResponse)
  STEPSCOPE_UNARY(GetJob, GetJobRequest, GetJobResponse)
  STEPSCOPE_UNARY(ListEvents, EventsRequest, ListEventsResponse)

  grpc::Status ReadBatches(ServerContext* context, const v1::ReadBatchesRequest* request,
                           grpc::ServerWriter<v1::Batch>* writer) override {
    return ToGrpc(api_->ReadBatches(CallOf(context, acceptor_), *request,
                                    [&](const v1::Batch& batch) { return writer->Write(batch); }));
  }

  grpc::Status Subscribe(ServerContext* context, const v1::EventsRequest* request,
                         grpc::ServerWriter<v1::Event>* writer) override {
    bool has_begun = false;
    return ToGrpc(api_->Subscribe(CallOf(context, acceptor_), *request,
                                  [&](const v1::ListEventsResponse& page) {
                                    if (!std::exchange(has_begun, true))
                                      writer->SendInitialMetadata();
                                    for (int i = 0; i < page.events_size(); ++i) {
                                      grpc::WriteOptions options;
                                      if (i + 1 < page.events_size()) options.set_buffer_hint();
                                      if (!writer->Write(page.events(i), options)) return false;
                                    }
                                    return true;
                                  }));
  }

 private:
  Api* api_;
  const Acceptor* acceptor_;
};

class ViewService final : public v1::ViewService::Service {
 public:
  ViewService(Api* api, const Acceptor* acceptor) : api_(api), acceptor_(acceptor) {}

  STEPSCOPE_UNARY(GetSession, GetSessionRequest, GetSessionResponse)
  STEPSCOPE_UNARY(GetChart, GetChartRequest, GetChartResponse)
  STEPSCOPE_UNARY(GetTypical, GetRunRequest, GetProfileResponse)
  STEPSCOPE_UNARY(GetTimeline, GetTimelineRequest, GetTimelineResponse)
  STEPSCOPE_UNARY(GetResources, GetResourcesRequest, GetResourcesResponse)
  STEPSCOPE_UNARY(ExplainSteps, ExplainStepsRequest, ExplainStepsResponse)
  STEPSCOPE_UNARY(Compare, CompareRequest, CompareResponse)

 private:
  Api* api_;
  const Acceptor* acceptor_;
};

class FleetService final : public v1::FleetService::Service {
 public:
  FleetService(Api* api, const Acceptor* acceptor) : api_(api), acceptor_(acceptor) {}

  STEPSCOPE_UNARY(ListNodes, ListNodesRequest, ListNodesResponse)
  STEPSCOPE_UNARY(Attach, NodeAttachRequest, NodeAttachResponse)
  STEPSCOPE_UNARY(Detach, NodeDetachRequest, NodeDetachResponse)
  STEPSCOPE_UNARY(ListProcesses, ListProcessesRequest, ListProcessesResponse)

 private:
  Api* api_;
  const Acceptor* acceptor_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeQueryService(Api* api, const Acceptor* acceptor) {
  return std::make_unique<QueryService>(api, acceptor);
}
std::unique_ptr<grpc::Service> MakeViewService(Api* api, const Acceptor* acceptor) {
  return std::make_unique<ViewService>(api, acceptor);
}
std::unique_ptr<grpc::Service> MakeFleetService(Api* api, const Acceptor* acceptor) {
  return std::make_unique<FleetService>(api, acceptor);
}

}  // namespace stepscope
