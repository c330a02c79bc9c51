#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RUN_QUERIES_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RUN_QUERIES_H_

// Runs, jobs, gaps and rollups. `room` is the most that a reply's items may take.
#include <cstddef>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "proto/query.pb.h"

namespace stepscope {

absl::Status GetRun(Sql& sql, const v1::GetRunRequest& request, v1::GetRunResponse* response);
absl::Status ListJobs(Sql& sql, const v1::PageRequest& request, v1::ListJobsResponse* response);
absl::Status GetJob(Sql& sql, const v1::GetJobRequest& request, v1::GetJobResponse* response);
absl::Status ListGaps(Sql& sql, const v1::RunPageRequest& request, v1::ListGapsResponse* response);
absl::Status ListRollups(Sql& sql, const v1::RunPageRequest& request, size_t room,
                         v1::ListRollupsResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RUN_QUERIES_H_
