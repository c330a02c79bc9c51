#ifndef STEPSCOPE_ORCHESTRATOR_STORE_PROFILE_QUERIES_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_PROFILE_QUERIES_H_

#include <functional>

#include "absl/status/status.h"
#include "orchestrator/store/run_reader.h"
#include "proto/query.pb.h"

namespace stepscope {

// Goes through the steps a page at a time, each in its own transaction, so that any number of them
// takes bounded memory and holds nothing up. It gives up once `is_cancelled`.
absl::Status GetProfile(const RunReader& database, const v1::StepFilter& filter,
                        const std::function<bool()>& is_cancelled,
                        v1::GetProfileResponse* response);

absl::Status GetTypical(Sql& sql, const v1::GetRunRequest& request,
                        v1::GetProfileResponse* response);

absl::Status GetStep(Sql& sql, const v1::GetStepRequest& request, v1::GetStepResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_PROFILE_QUERIES_H_
