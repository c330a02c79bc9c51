#ifndef STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_
#define STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_

#include <cstdint>

#include "collector/bpf/records.h"
#include "collector/process/remote_memory.h"

namespace stepscope {

bool IsEpollWait(int32_t syscall);
// accept, and the calls that wait for any of several files.
bool CanWaitForClients(int32_t syscall);
// Whether a wait is on a listening socket, alone or among other files. It reads /proc, which can
// take a few milliseconds. `stack` is the thread's as it was in the wait, and `memory` its
// process's.
bool WaitsForClients(const stack_record& wait, Memory& stack, Memory& memory);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_
