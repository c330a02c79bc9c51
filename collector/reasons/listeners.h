#ifndef STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_
#define STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_

#include <cstdint>
#include <vector>

#include "base/clock.h"
#include "base/token_bucket.h"
#include "collector/bpf/records.h"
#include "collector/unwind/libunwind_engine.h"

namespace stepscope {

bool IsEpollWait(int32_t syscall);
bool IsAccept(int32_t syscall);
// Whether any epoll instance of a thread's process has a listening socket. It reads /proc.
bool PollsForClients(int32_t tid);

// Tells the waits that are on a listening socket, alone or among other files. That takes a few
// milliseconds in /proc, so the answer is kept for the place of the wait, and looks are rationed.
class ListenerWaits {
 public:
  struct Thread {
    std::vector<uint64_t> places;  // Of its waits for clients: the stack pointer plus the call.
    int64_t next_look_ns = 0;
    int64_t pause_ns = 0;
  };

  bool IsOne(const stack_record& wait, const StackCopy& stack, Thread& thread);

 private:
  // In microseconds: 0.2% of a core, after 100 ms.
  TokenBucket looks_{100'000, 500 * kMicrosecond};
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_REASONS_LISTENERS_H_
