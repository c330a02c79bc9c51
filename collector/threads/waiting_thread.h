#ifndef STEPSCOPE_COLLECTOR_THREADS_WAITING_THREAD_H_
#define STEPSCOPE_COLLECTOR_THREADS_WAITING_THREAD_H_

#include <cstdint>
#include <optional>

#include "collector/feed/subscription.h"

namespace stepscope {

// As the thread's own PID namespace numbers it.
int32_t InnerTid(int32_t tid);

// A thread's system call and stack, through /proc. Nothing if it is running or ready to. The caller
// fills in the header and the state, and must check that the thread has not run meanwhile.
std::optional<Subscription::Snapshot> ReadWaitingThread(const ThreadId& thread);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_WAITING_THREAD_H_
