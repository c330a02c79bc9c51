#ifndef STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "orchestrator/store/run_row.h"
#include "proto/query.pb.h"

namespace stepscope {

// Keeps the batch's analysis as its run's, unless that has a later one.
absl::Status KeepAnalysis(Sql& sql, const v1::Batch& batch, RunRow& run);

// Until the commit. Jobs are locked after runs, in the order of their names.
absl::Status LockJobNews(Sql& sql, const std::string& job);
// Compares the ranks that a run's owner has in its job, which must be locked. Returns the findings
// that subscribers have not had. A large job is compared less often.
absl::StatusOr<std::vector<v1::Finding>> TakeJobNews(Sql& sql, const v1::Run& run);

// Only their kind and the start of their text.
absl::Status AddFirstFindings(Sql& sql, v1::ListRunsResponse* response);

absl::Status ListFindings(Sql& sql, const v1::ListFindingsRequest& request,
                          v1::ListFindingsResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_
