#ifndef STEPSCOPE_ORCHESTRATOR_STORE_VIEW_QUERIES_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_VIEW_QUERIES_H_

#include <functional>
#include <ostream>

#include "absl/status/status.h"
#include "orchestrator/store/run_reader.h"
#include "proto/views.pb.h"

namespace stepscope {

// These read whole batches, a few in each transaction, and give up once `is_cancelled`.

absl::Status GetTimeline(const RunReader& database, const v1::GetTimelineRequest& request,
                         const std::function<bool()>& is_cancelled,
                         v1::GetTimelineResponse* response);

absl::Status GetResources(const RunReader& database, const v1::GetResourcesRequest& request,
                          const std::function<bool()>& is_cancelled,
                          v1::GetResourcesResponse* response);

absl::Status ExplainStoredSteps(const RunReader& database, const v1::ExplainStepsRequest& request,
                                const std::function<bool()>& is_cancelled,
                                v1::ExplainStepsResponse* response);
absl::Status CompareStoredRuns(const RunReader& database, const v1::CompareRequest& request,
                               const std::function<bool()>& is_cancelled,
                               v1::CompareResponse* response);

absl::Status ExportStoredRun(const RunReader& database, const v1::ExportRequest& request,
                             const std::function<bool()>& is_cancelled, std::ostream& out);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_VIEW_QUERIES_H_
