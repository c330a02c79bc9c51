#ifndef STEPSCOPE_COLLECTOR_THREADS_THREAD_EVENT_H_
#define STEPSCOPE_COLLECTOR_THREADS_THREAD_EVENT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collector/bpf/records.h"
#include "model/event.h"

namespace stepscope {

// What a per-thread perf event reports of its thread.
struct ThreadEvent {
  enum class Kind : uint8_t {
    kFound,  // At the attach.
    kFork,
    kExec,
    kExit,
    kForbidden,  // The kernel has removed the event, because of a privileged program.
    kSwitchIn,
    kSwitchOut,
    kSample,
    kHit,  // Of a breakpoint.
  };
  Kind kind = Kind::kSample;
  int64_t time_ns = 0;
  ThreadId thread;
  ThreadId parent;        // For a fork. For a thread that is found, only the process.
  bool runnable = false;  // For a thread that is found or switches out.
  int32_t inner_tid = 0;
  int32_t wait_status = 0;
  uint64_t address = 0;  // For a hit.
  std::string name;
  std::vector<uint8_t> stack;   // A stack_record without its header's contents, and the copy.
  std::vector<uint8_t> python;  // Likewise a python_record, or empty.
};

// What ParseThreadEvent expects of the event.
uint64_t ThreadSampleType();

// Nothing for an exec, for other kinds of record, and for one that is too short.
std::optional<ThreadEvent> ParseThreadEvent(std::span<const uint8_t> record);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_THREADS_THREAD_EVENT_H_
