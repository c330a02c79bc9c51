#ifndef STEPSCOPE_ORCHESTRATOR_STORE_STEP_QUERIES_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_STEP_QUERIES_H_

#include <cstddef>

#include "absl/status/status.h"
#include "orchestrator/sql/database.h"
#include "proto/query.pb.h"

namespace stepscope {

// `room` is the most that the reply's steps may take. With `one_window`, has_more leaves out the
// steps that arrived after the walk began.
struct StepPageOptions {
  size_t room = 0;
  bool one_window = false;
};

absl::Status ListSteps(Sql& sql, const v1::ListStepsRequest& request,
                       const StepPageOptions& options, v1::ListStepsResponse* response);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_STEP_QUERIES_H_
