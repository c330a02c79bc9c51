#ifndef STEPSCOPE_ORCHESTRATOR_STORE_JOB_FINDINGS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_JOB_FINDINGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "orchestrator/store/run_row.h"
#include "proto/query.pb.h"

namespace stepscope {

// Until the commit. Jobs are locked after runs, in the order of their names.
absl::Status LockJobNews(Sql& sql, const std::string& job);
// Compares the ranks of a saved run's attempt, whose job must be locked, and notes the stragglers.
// Returns the findings that subscribers have not had. A large job is compared less often.
absl::StatusOr<std::vector<v1::Finding>> TakeJobNews(Sql& sql, const RunRow& run);

// A run's most important finding, or its job's if that blames it, with only its kind and the start
// of its text.
absl::Status AddFirstFinding(Sql& sql, const RunRow& run, v1::StoredRun* stored);

absl::Status ListFindings(Sql& sql, const v1::ListFindingsRequest& request,
                          v1::ListFindingsResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_JOB_FINDINGS_H_
