#ifndef STEPSCOPE_COLLECTOR_PYTHON_OUTSIDE_WALK_H_
#define STEPSCOPE_COLLECTOR_PYTHON_OUTSIDE_WALK_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/bpf/python_records.h"
#include "collector/process/remote_memory.h"

namespace stepscope {

// The walk that the BPF programs make, from outside the process. Its result is sure only for a
// thread that is off the CPU throughout.

// Thread states by their thread's pointer.
using ThreadStates = absl::flat_hash_map<uint64_t, uint64_t>;
ThreadStates ListThreadStates(Memory& memory, const python_layout& layout, uint64_t runtime,
                              size_t limit);

// The bytes of a python_record, without its header's contents. `state` may be zero and `registers`
// null.
std::vector<uint8_t> WalkFromOutside(Memory& memory, const python_layout& layout, uint64_t runtime,
                                     uint64_t state, const __u64* registers);

// Adds the readings to the bytes of a python_record.
void ReadCountersFromOutside(Memory& memory, const counter_paths& paths,
                             std::vector<uint8_t>& record);

// From the fields of a code object. Never zero.
uint32_t CodeFingerprint(Memory& memory, const python_layout& layout, uint64_t name, uint64_t file,
                         uint64_t body, uint32_t first_line);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_OUTSIDE_WALK_H_
