#include "collector/threads/thread_event.h"

#include <algorithm>

#include "collector/arch/registers.h"
#include "collector/perf/perf_ring.h"

namespace stepscope {
namespace {

struct Identity {
  ThreadId thread;
  int64_t time_ns;
};

struct TaskBody {
  int32_t pid;
  int32_t parent_pid;
  int32_t tid;
  int32_t parent_tid;
};

bool TakeKernelFrames(std::span<const uint8_t>& bytes, stack_record* record) {
  uint64_t count = 0;
  if (!TakeField(bytes, &count)) return false;
  for (uint64_t address = 0; count > 0; --count) {
    if (!TakeField(bytes, &address)) return false;
    if (address < PERF_CONTEXT_MAX && record->kernel_frames < MAX_KERNEL_FRAMES) {
      record->kernel_stack[record->kernel_frames++] = address;
    }
  }
  return true;
}

// Empty if the sample is too short.
std::vector<uint8_t> StackOf(std::span<const uint8_t> bytes) {
  stack_record record{};
  uint64_t abi = 0;
  if (!TakeKernelFrames(bytes, &record) || !TakeField(bytes, &abi)) return {};
  std::span<const uint8_t> copy;
  if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
    for (const int word : kWordsOfPerfRegisters) {
      if (!TakeField(bytes, &record.registers[word])) return {};
    }
    record.registers[REGISTER_SYSCALL] = UINT64_MAX;
    uint64_t room = 0;
    uint64_t used = 0;
    if (!TakeField(bytes, &room) || room > bytes.size()) return {};
    std::span<const uint8_t> rest = bytes.subspan(room);
    TakeField(rest, &used);
    copy = bytes.first(std::min(used, room));
    record.flags = STACK_HAS_REGISTERS | (used < room ? STACK_WHOLE : 0);
    // perf leaves out the red zone, where an epilogue's unwind rules point. It reads as zeros.
    record.stack_address = record.registers[REGISTER_SP] - RED_ZONE_BYTES;
    record.stack_bytes = copy.size() + RED_ZONE_BYTES;
  }
  std::vector<uint8_t> stack(sizeof record + record.stack_bytes);
  std::memcpy(stack.data(), &record, sizeof record);
  std::ranges::copy_backward(copy, stack.end());
  return stack;
}

}  // namespace

uint64_t ThreadSampleType() {
  return PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
         PERF_SAMPLE_STACK_USER;
}

std::optional<ThreadEvent> ParseThreadEvent(std::span<const uint8_t> bytes) {
  perf_event_header header{};
  Identity identity{};
  if (!TakeField(bytes, &header) || bytes.size() < sizeof identity) return std::nullopt;
  // It heads a sample, and trails any other record.
  std::span<const uint8_t> tail = bytes.last(sizeof identity);
  TakeField(header.type == PERF_RECORD_SAMPLE ? bytes : tail, &identity);
  ThreadEvent event{.time_ns = identity.time_ns, .thread = identity.thread};

  if (header.type == PERF_RECORD_SAMPLE) {
    event.stack = StackOf(bytes);
    if (event.stack.empty()) return std::nullopt;
  } else if (header.type == PERF_RECORD_SWITCH) {
    event.kind = (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0 ? ThreadEvent::Kind::kSwitchOut
                                                                  : ThreadEvent::Kind::kSwitchIn;
    event.runnable = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
  } else if (TaskBody task{};
             (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT) &&
             TakeField(bytes, &task)) {
    event.kind =
        header.type == PERF_RECORD_FORK ? ThreadEvent::Kind::kFork : ThreadEvent::Kind::kExit;
    event.thread = {task.pid, task.tid};
    event.parent = {task.parent_pid, task.parent_tid};
  } else {
    return std::nullopt;
  }
  return event;
}

}  // namespace stepscope
