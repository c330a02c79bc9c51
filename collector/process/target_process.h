#ifndef STEPSCOPE_COLLECTOR_PROCESS_TARGET_PROCESS_H_
#define STEPSCOPE_COLLECTOR_PROCESS_TARGET_PROCESS_H_

#include <cstdint>
#include <map>

#include "collector/access/rights.h"
#include "collector/process/address_space.h"

namespace stepscope {

// A recorded process, as of the record that the collector has reached.
struct TargetProcess {
  int32_t pid = 0;
  int32_t inner_pid = 0;  // In its own PID namespace.
  RightsPtr rights;       // With which it may be looked at.
  AddressSpace space;
  std::map<int32_t, uint32_t> thread_slots;  // By thread id. Empty once the process has ended.
  bool borrows_memory = false;               // A vfork child, until it execs.
  int32_t forked_from = 0;                   // Zero if its start was not seen.

  // The main thread while it lives.
  int32_t LiveThread() const {
    return thread_slots.empty() || thread_slots.contains(pid) ? pid : thread_slots.begin()->first;
  }
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PROCESS_TARGET_PROCESS_H_
