#ifndef STEPSCOPE_COLLECTOR_BPF_PYTHON_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_PYTHON_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Reads the current thread's Python frames. They cannot change meanwhile: only it changes them.

#include "collector/bpf/kernel_types.h"

#define PYTHON_READ(walk, to, size, address) bpf_probe_read_user(to, size, (void*)(address))
#define PYTHON_FUNCTION static __always_inline
#include "collector/bpf/python_walk.h"

// The verifier follows every turn of a loop but checks a global function once, so long loops are
// made of two short ones.
#define LOOP_TURNS 32
#define NO_THREAD_STATE 1
#define KNOWN_HASHES 32768
#define COUNTED_THREADS 2048

struct python_layout python_layouts[MAX_PYTHON_LAYOUTS];
// Of the stacks and the code objects that an attachment has been sent. The collector is woken for
// new code, since it must read the names before they are freed.
__u32 known_hashes[KNOWN_HASHES];

// For SCRATCH_SAMPLE and SCRATCH_SCHEDULER, on each CPU. A walk is too large for a per-CPU map, so
// the loader sizes this one.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, PYTHON_WALKS_OF_CPU);
  __type(key, __u32);
  __type(value, struct python_walk);
} python_scratch SEC(".maps");

// By COUNTER_KEY.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, COUNTED_THREADS);
  __type(key, __u64);
  __type(value, struct counter_paths);
} counters SEC(".maps");

static __always_inline struct python_walk* python_scratch_of(__u32 user) {
  __u32 key = bpf_get_smp_processor_id() * PYTHON_WALKS_OF_CPU + user;
  return user < PYTHON_WALKS_OF_CPU ? bpf_map_lookup_elem(&python_scratch, &key) : 0;
}

static __always_inline struct python_layout* python_layout_of(__u64 runtime) {
  __u64 index = runtime >> PYTHON_LAYOUT_SHIFT;
  COMPILER_OPAQUE(index);
  return &python_layouts[index & (MAX_PYTHON_LAYOUTS - 1)];
}

struct state_search {
  __u64 thread_pointer;
  __u64 interpreter;  // The next one.
  __u64 state;        // The next one.
  __u64 found;
};

// These four return whether to go on.
__attribute__((noinline)) int try_state(struct state_search* search, struct python_walk* walk,
                                        struct python_layout* layout) {
  if (!search || !walk || !layout) return 0;
  __u64 state = search->state;
  if (!state) {
    if (!search->interpreter) return 0;
    search->state = python_word(walk, search->interpreter, layout->interpreter_threads);
    search->interpreter = python_word(walk, search->interpreter, layout->interpreter_next);
    return 1;
  }
  search->state = python_word(walk, state, layout->thread_next);
  if (python_word(walk, state, layout->thread_id) != search->thread_pointer) return 1;
  // Up to 3.11 a new thread's state has its creator's id at first, but no frames.
  search->found = state;
  return !python_begin(walk, layout, state);
}

__attribute__((noinline)) int try_states(struct state_search* search, struct python_walk* walk,
                                         struct python_layout* layout) {
  for (int i = 0; i < LOOP_TURNS; ++i) {
    if (!try_state(search, walk, layout)) return 0;
  }
  return 1;
}

__attribute__((noinline)) int take_frame(struct python_walk* walk, struct python_layout* layout) {
  return walk && layout && python_step(walk, layout);
}

__attribute__((noinline)) int take_frames(struct python_walk* walk, struct python_layout* layout) {
  for (int i = 0; i < LOOP_TURNS; ++i) {
    if (!take_frame(walk, layout)) return 0;
  }
  return 1;
}

// Finds the thread's state and begins the walk there. The state is known by its thread id, which is
// the thread pointer; the interpreter's own thread-local one is null while the GIL is released.
static __always_inline __u64 find_state(struct thread_slot* slot, struct python_walk* walk,
                                        struct python_layout* layout, __u64 runtime) {
  __u64 known = slot->python_state;
  if (known > NO_THREAD_STATE &&
      python_word(walk, known, layout->thread_id) == slot->thread_pointer &&
      python_begin(walk, layout, known)) {
    return known;
  }
  struct state_search search = {slot->thread_pointer,
                                python_word(walk, runtime, layout->runtime_interpreters)};
  // New states come first. A thread that had no frames before looks further only now and then.
  int whole_list = !known || bpf_get_prandom_u32() % 16 == 0;
  for (int i = 0; i < LOOP_TURNS; ++i) {
    if (!try_states(&search, walk, layout) || !whole_list) break;
  }
  if (search.found || whole_list) slot->python_state = search.found ?: NO_THREAD_STATE;
  return search.found;
}

// Fills the user's scratch. Returns whether it holds anything.
__attribute__((noinline)) int read_python(struct thread_slot* slot, __u32 user, __u64 futex) {
  struct python_walk* walk = python_scratch_of(user);
  if (!slot || !walk) return 0;
  __u64 runtime = slot->python_runtime;
  struct python_layout* layout = python_layout_of(runtime);
  runtime &= (1ULL << PYTHON_LAYOUT_SHIFT) - 1;
  python_clear(walk);
  if (!runtime) return 0;
  __u64 state = find_state(slot, walk, layout, runtime);
  // Shims take a turn each.
  for (int i = 0; i < 2 * LOOP_TURNS && walk->frame; ++i) {
    if (!take_frames(walk, layout)) break;
  }
  python_finish(walk);
  python_note_activity(walk, layout, runtime, state, futex);
  return walk->record.frame_count || walk->record.flags;
}

__attribute__((noinline)) int take_counter(struct python_walk* walk, struct counter_path* path,
                                           struct counter_reading* reading) {
  if (walk && path && reading) python_read_counter(walk, path, reading);
  return 0;
}

// After read_python and the record's header, for each attachment that gets the record.
__attribute__((noinline)) int read_counters(struct python_walk* walk, __u32 id) {
  if (!walk) return 0;
  __u64 key = COUNTER_KEY(walk->record.header.tid, id);
  struct counter_paths* wanted = bpf_map_lookup_elem(&counters, &key);
  walk->record.counter_count = 0;
  for (int i = 0; wanted && i < MAX_COUNTERS && i < wanted->count; ++i) {
    take_counter(walk, &wanted->paths[i], &walk->record.counters[i]);
    walk->record.counter_count = i + 1;
  }
  return 0;
}

// After read_python.
static __always_inline void read_exception(struct thread_slot* slot, struct python_walk* walk) {
  struct python_layout* layout = python_layout_of(slot->python_runtime);
  __u64 state = slot->python_state;
  __u64 type = layout->thread_exception == PYTHON_ABSENT
                   ? python_word(walk, state, layout->thread_exception_type)
                   : python_word(walk, state, layout->thread_exception);
  walk->record.exception[0] = walk->record.exception_object = 0;
  if (!type) return;
  if (layout->frame_is_entry != PYTHON_ABSENT) {
    // The value follows the type.
    __u64 value = python_word(walk, state + sizeof type, layout->thread_exception_type);
    if (value && python_word(walk, value, layout->object_type) == type) {
      walk->record.exception_object = value;
    }
  }
  if (layout->thread_exception != PYTHON_ABSENT)
    type = python_word(walk, type, layout->object_type);
  bpf_probe_read_user_str(walk->record.exception, sizeof walk->record.exception,
                          (void*)python_word(walk, type, layout->type_name));
}

// After read_python, on a hit of a code object's first instruction. The C compiler may move that
// fetch ahead of the store that links the frame, which is then only in a register.
static __always_inline __u64 find_new_frame(struct thread_slot* slot, struct python_walk* walk,
                                            __u64* registers) {
  struct python_layout* layout = python_layout_of(slot->python_runtime);
  __u64 first = walk->record.watched_address;
  if (walk->record.frame_count && (__u32)first - walk->record.frames[0].instruction <= 2) return 0;
  for (int i = 0; i < GENERAL_REGISTERS; ++i) {
    __u64 frame = 0;
    bpf_probe_read_kernel(&frame, sizeof frame, registers + i);
    // Reading the watched instruction would trap.
    if (frame < PAGE_BYTES || frame % sizeof frame || first - frame < PYTHON_BLOCK_BYTES) continue;
    __u64 code = python_word(walk, frame, layout->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;
    if (code + layout->code_bytecode == first &&
        first - python_word(walk, frame, layout->frame_instruction) <= 2) {
      return frame;
    }
  }
  return 0;
}

// On a breakpoint's hit. A future's iterator has the future as its first field, and a future has
// its loop and its callbacks ahead of its outcome.
static __always_inline void read_argument(struct thread_slot* slot, struct python_walk* walk,
                                          __u64* registers) {
  struct python_record* record = &walk->record;
  __s16 header = python_layout_of(slot->python_runtime)->object_size;
  bpf_probe_read_kernel(&record->argument, sizeof record->argument, registers + REGISTER_ARGUMENT);
  __u64 future = python_word(walk, record->argument, header);
  PYTHON_READ(walk, record->outcome, sizeof record->outcome, future + header + 4 * sizeof future);
}

static __always_inline __u64 python_record_bytes(struct python_walk* walk) {
  __u64 count = walk->record.frame_count;
  COMPILER_OPAQUE(count);
  if (count > MAX_PYTHON_FRAMES) count = MAX_PYTHON_FRAMES;
  return __builtin_offsetof(struct python_record, frames) + count * sizeof(struct python_frame);
}

static __always_inline int is_new_hash(__u32 hash) {
  __u64 index = hash;
  COMPILER_OPAQUE(index);
  __u32* known = &known_hashes[index & (KNOWN_HASHES - 1)];
  if (*known == hash) return 0;
  *known = hash;
  return 1;
}

static __always_inline int has_new_shape(struct python_walk* walk, __u32 id) {
  return is_new_hash(python_mix(walk->shape, id));
}

__attribute__((noinline)) int is_new_code(struct python_walk* walk, __u32 id, __u64 index) {
  if (!walk || index >= MAX_PYTHON_FRAMES || index >= walk->record.frame_count) return 0;
  return is_new_hash(python_mix(walk->record.frames[index].fingerprint, ~id));
}

// A large job keeps showing new stacks of known code for minutes, and those can wait for a poll.
__attribute__((noinline)) int has_new_code(struct python_walk* walk, __u32 id) {
  if (!walk || !has_new_shape(walk, id)) return 0;
  int count = 0;
  for (int i = 0; i < 2 * LOOP_TURNS; ++i) count += is_new_code(walk, id, i);
  return count != 0 || walk->record.frame_count > 2 * LOOP_TURNS;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_PYTHON_BPF_H_
