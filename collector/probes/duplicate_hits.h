#ifndef STEPSCOPE_COLLECTOR_PROBES_DUPLICATE_HITS_H_
#define STEPSCOPE_COLLECTOR_PROBES_DUPLICATE_HITS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "collector/bpf/python_records.h"

namespace stepscope {

// Two holders may each have a debug register on one address. A trap then sends a record for each,
// and every holder takes every record of its address, so one call would count as two. This finds
// the further records of one thread's trap. Pure.
class DuplicateHits {
 public:
  // Takes each hit.
  bool IsDuplicate(const python_record& hit);

 private:
  uint64_t address_ = 0;
  uint64_t pc_ = 0;
  uint64_t cpu_ns_ = 0;
  absl::InlinedVector<uint64_t, 4> event_ids_;  // Of the latest trap.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROBES_DUPLICATE_HITS_H_
