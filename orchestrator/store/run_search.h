#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RUN_SEARCH_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RUN_SEARCH_H_

#include <cstddef>

#include "absl/status/status.h"
#include "orchestrator/sql/database.h"
#include "proto/query.pb.h"

namespace stepscope {

// `room` is the most that the reply's runs may take.
absl::Status ListRuns(Sql& sql, const v1::ListRunsRequest& request, size_t room,
                      v1::ListRunsResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RUN_SEARCH_H_
