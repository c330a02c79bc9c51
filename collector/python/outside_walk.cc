#include "collector/python/outside_walk.h"

#include <cstddef>
#include <memory>

#define PYTHON_READ(walk, to, size, address) \
  (!static_cast<stepscope::Memory*>((walk)->source)->Read(address, to, size))
#define PYTHON_FUNCTION static inline
#include "collector/bpf/python_walk.h"

namespace stepscope {

ThreadStates ListThreadStates(Memory& memory, const python_layout& layout, uint64_t runtime,
                              size_t limit) {
  ThreadStates states;
  size_t visited = 0;
  for (uint64_t interpreter = memory.Word(runtime + layout.runtime_interpreters);
       interpreter != 0 && ++visited < limit;
       interpreter = memory.Word(interpreter + layout.interpreter_next)) {
    for (uint64_t state = memory.Word(interpreter + layout.interpreter_threads);
         state != 0 && ++visited < limit; state = memory.Word(state + layout.thread_next)) {
      // Up to 3.11 a new state has its creator's id at first. The creator's own comes later.
      states[memory.Word(state + layout.thread_id)] = state;
    }
  }
  return states;
}

std::vector<uint8_t> WalkFromOutside(Memory& memory, const python_layout& layout, uint64_t runtime,
                                     uint64_t state, const __u64* registers) {
  const auto walk = std::make_unique<python_walk>();
  walk->source = &memory;
  python_clear(walk.get());
  bool more = state != 0 && python_begin(walk.get(), &layout, state) != 0;
  // Shims take a turn each.
  for (int turn = 0; more && turn < 2 * MAX_PYTHON_FRAMES; ++turn) {
    more = python_step(walk.get(), &layout) != 0;
  }
  python_finish(walk.get());
  python_note_activity(walk.get(), &layout, runtime, state,
                       registers == nullptr ? 0 : python_futex_of(registers));
  if (registers != nullptr) walk->record.flags |= PYTHON_WAITING;
  const auto* bytes = reinterpret_cast<const uint8_t*>(&walk->record);
  return {bytes, bytes + offsetof(python_record, frames) +
                     walk->record.frame_count * sizeof(python_frame)};
}

void ReadCountersFromOutside(Memory& memory, const counter_paths& paths,
                             std::vector<uint8_t>& record) {
  python_walk walk;  // Only its source is used.
  walk.source = &memory;
  auto* head = reinterpret_cast<python_record*>(record.data());
  head->counter_count = paths.count;
  for (size_t i = 0; i < paths.count; ++i)
    python_read_counter(&walk, &paths.paths[i], &head->counters[i]);
}

uint32_t CodeFingerprint(Memory& memory, const python_layout& layout, uint64_t name, uint64_t file,
                         uint64_t body, uint32_t first_line) {
  python_walk walk;  // Too large to fill with zeros for each code object.
  walk.source = &memory;
  python_clear(&walk);
  return python_fingerprint(&walk, &layout, name, file, body, first_line) | 1;
}

}  // namespace stepscope
