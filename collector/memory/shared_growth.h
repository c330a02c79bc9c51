#ifndef STEPSCOPE_COLLECTOR_MEMORY_SHARED_GROWTH_H_
#define STEPSCOPE_COLLECTOR_MEMORY_SHARED_GROWTH_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"

namespace stepscope {

// Counts the shared memory that one process has added to the host. A process that only reads what
// others have shared adds none, so its growth counts as far as the host's grows with it.
//
// The amount comes from the process's records, which have their own times. The host's total can be
// read only later, when the process may have freed its memory or ended. So that reading only sets
// the share that counts. If the process has gained 16 MB and the host 12 MB, the share is 75%, and
// it stays so until the process is seen to have grown again.
class SharedGrowth {
 public:
  // Of one instant. A process that has ended has none of its own.
  struct Totals {
    int64_t own_bytes = 0;
    int64_t hosts_bytes = 0;
  };

  // Takes the process's shared memory at a record, and returns how much of it counts.
  int64_t Update(int64_t bytes, absl::FunctionRef<Totals()> read_totals);

 private:
  void UpdateShare(const Totals& totals);

  std::optional<Totals> last_totals_;
  double new_share_ = 0;
  int64_t last_bytes_ = 0;
  int64_t new_bytes_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_MEMORY_SHARED_GROWTH_H_
