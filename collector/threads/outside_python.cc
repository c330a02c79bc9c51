#include "collector/threads/outside_python.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/clock.h"
#include "collector/arch/registers.h"
#include "collector/python/outside_walk.h"

namespace stepscope {
namespace {

constexpr int64_t kListAgainNs = 20 * kMillisecond;
constexpr size_t kHeadBytes = offsetof(python_record, frames);

uint64_t RuntimeIn(uint64_t description) {
  return description & ((uint64_t{1} << PYTHON_LAYOUT_SHIFT) - 1);
}

// Only as many frames as it counts are there.
python_record& RecordIn(std::vector<uint8_t>& bytes) {
  return *reinterpret_cast<python_record*>(bytes.data());
}

std::vector<uint8_t> Unknown() {
  std::vector<uint8_t> bytes(kHeadBytes);
  const uint32_t flags = PYTHON_BROKEN;
  std::memcpy(&bytes[offsetof(python_record, flags)], &flags, sizeof flags);
  return bytes;
}

// How many frames, from the outermost, are the same calls in both.
size_t SharedFrames(const python_record& a, const python_record& b) {
  size_t shared = 0;
  while (shared < std::min(a.frame_count, b.frame_count)) {
    const python_frame& one = a.frames[a.frame_count - 1 - shared];
    const python_frame& other = b.frames[b.frame_count - 1 - shared];
    if (one.address != other.address || one.code != other.code) break;
    ++shared;
    // It has moved on, so what lies below it is from two different calls.
    if (one.instruction != other.instruction) break;
  }
  return shared;
}

// Calls that last microseconds reuse one another's frames, and two reads can be torn alike. So the
// innermost callers are read several times more. Returns how many frames lie below one that moves.
size_t FramesInFlux(Memory& memory, const python_layout& layout,
                    std::span<const python_frame> frames) {
  constexpr size_t kCallers = 4;
  constexpr int kReads = 8;
  size_t in_flux = 0;
  for (int read = 0; read < kReads; ++read) {
    for (size_t i = in_flux + 1; i < std::min(frames.size(), kCallers + 1); ++i) {
      const uint64_t instruction = memory.Word(frames[i].address + layout.frame_instruction);
      if (static_cast<uint32_t>(instruction) != frames[i].instruction) in_flux = i;
    }
  }
  return in_flux;
}

}  // namespace

uint64_t OutsidePython::Describe(uint64_t runtime, const python_layout& layout) {
  const uint64_t index =
      std::ranges::find_if(layouts_,
                           [&](const python_layout& known) {
                             return std::memcmp(&known, &layout, sizeof layout) == 0;
                           }) -
      layouts_.begin();
  if (index == MAX_PYTHON_LAYOUTS || RuntimeIn(runtime) != runtime) return 0;
  if (index == layouts_.size()) layouts_.push_back(layout);
  return index << PYTHON_LAYOUT_SHIFT | runtime;
}

void OutsidePython::Set(int32_t pid, uint64_t description) {
  if (description == 0) {
    processes_.erase(pid);
  } else if (processes_[pid].description != description) {
    processes_[pid] = {description};
  }
}

void OutsidePython::SetCounters(int32_t tid, const counter_paths& paths) {
  if (paths.count == 0) {
    counters_.erase(tid);
  } else {
    counters_[tid] = paths;
  }
}

OutsidePython::ThreadState OutsidePython::StateOf(Process& process, int32_t tid,
                                                  int32_t inner_tid) {
  const python_layout& layout = LayoutOf(process);
  RemoteMemory memory(tid);
  const auto known = process.states.find(inner_tid);
  if (known != process.states.end() &&
      memory.Word(known->second.address + layout.thread_id) == known->second.pointer) {
    return known->second;
  }
  const int64_t now = MonotonicNow();
  if (now - process.listed_ns < kListAgainNs) return {};
  process.listed_ns = now;
  process.states.clear();
  for (const auto& [pointer, address] :
       ListThreadStates(memory, layout, RuntimeIn(process.description), MAX_THREADS)) {
    // At musl's place glibc has a random number. Its own place lies beyond musl's struct.
    const auto id_at = [&](uint64_t offset) {
      return static_cast<int32_t>(memory.Word(pointer + offset));
    };
    process.states.try_emplace(id_at(kTidInGlibcThread), ThreadState{pointer, address});
    process.states[id_at(kTidInMuslThread)] = {pointer, address};
  }
  return process.states.contains(inner_tid) ? process.states[inner_tid] : ThreadState();
}

uint64_t OutsidePython::ThreadPointerOf(const ThreadId& thread, int32_t inner_tid) {
  const auto process = processes_.find(thread.pid);
  return process == processes_.end() ? 0 : StateOf(process->second, thread.tid, inner_tid).pointer;
}

std::vector<uint8_t> OutsidePython::Read(const ThreadId& thread, int32_t inner_tid, bool too_late) {
  const auto found = processes_.find(thread.pid);
  if (found == processes_.end()) return {};
  Process& process = found->second;
  const uint64_t state = StateOf(process, thread.tid, inner_tid).address;
  if (state == 0) return {};
  RemoteMemory memory(thread.tid);
  const auto walk = [&] {
    CachedMemory cached(&memory);
    return WalkFromOutside(cached, LayoutOf(process), RuntimeIn(process.description), state,
                           nullptr);
  };
  for (int attempt = 0; attempt < 2 && !too_late; ++attempt) {
    std::vector<uint8_t> first = walk();
    if (const auto paths = counters_.find(thread.tid); paths != counters_.end())
      ReadCountersFromOutside(memory, paths->second, first);
    std::vector<uint8_t> second = walk();
    python_record& record = RecordIn(first);
    if (((record.flags | RecordIn(second).flags) & PYTHON_BROKEN) != 0) continue;
    const size_t shared = SharedFrames(record, RecordIn(second));
    if (shared == 0 && record.frame_count != 0) continue;
    size_t dropped = record.frame_count - shared;
    dropped += FramesInFlux(memory, LayoutOf(process), {record.frames + dropped, shared});
    record.frame_count -= dropped;
    first.erase(
        first.begin() + kHeadBytes,
        first.begin() + static_cast<ptrdiff_t>(kHeadBytes + dropped * sizeof(python_frame)));
    return first;
  }
  return Unknown();
}

}  // namespace stepscope
