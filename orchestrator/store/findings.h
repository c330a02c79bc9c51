#ifndef STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"
#include "orchestrator/store/run_row.h"
#include "proto/query.pb.h"

namespace stepscope {

// Keeps the batch's analysis as its run's, unless that has a later one.
absl::Status KeepAnalysis(Sql& sql, const v1::Batch& batch, RunRow& run);

// These two give that part of a run's latest analysis.
absl::StatusOr<v1::Analysis> ReadRunFindings(Sql& sql, int64_t run);
absl::StatusOr<v1::Analysis> ReadRunPaces(Sql& sql, int64_t run);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_FINDINGS_H_
