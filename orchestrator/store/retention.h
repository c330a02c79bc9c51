#ifndef STEPSCOPE_ORCHESTRATOR_STORE_RETENTION_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_RETENTION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "orchestrator/sql/database.h"

namespace stepscope {

// Ages count from when a batch was stored. Zero is no limit.
struct RetentionLimits {
  int64_t steps_ns = 0;  // For steps, samples and gaps.
  int64_t runs_ns = 0;   // For summaries and rollups, from the run's last batch.
  int64_t bytes = 0;
};

// Does a short transaction's worth of removing, oldest first, and says whether more is due. Steps
// go into their hour's rollup. Whole runs go only once they have no steps left: by age, or while
// summaries take over half of the size. Any number of orchestrators may call it.
absl::StatusOr<bool> ExpireSome(Database& database, const RetentionLimits& limits);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_RETENTION_H_
