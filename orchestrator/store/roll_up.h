#ifndef STEPSCOPE_ORCHESTRATOR_STORE_ROLL_UP_H_
#define STEPSCOPE_ORCHESTRATOR_STORE_ROLL_UP_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "orchestrator/store/run_row.h"

namespace stepscope {

inline constexpr int64_t kRollupNs = 3'600'000'000'000;

// Removes a locked run's oldest batches, up to an event and to about `most_steps`, and adds their
// steps to its rollups. Returns how many steps. The caller saves the run.
absl::StatusOr<int64_t> RollUpOldest(Sql& sql, int64_t last_event, int64_t most_steps, RunRow& run);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_STORE_ROLL_UP_H_
