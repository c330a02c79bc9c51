#ifndef STEPSCOPE_COLLECTOR_BPF_PYTHON_WALK_H_
#define STEPSCOPE_COLLECTOR_BPF_PYTHON_WALK_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Walks a CPython thread's frames. BPF compiles it for the current thread, and the collector for a
// thread that is off the CPU. The including file defines:
//
//   PYTHON_READ(walk, to, size, address)  reads the target's memory, and is nonzero on failure
//   PYTHON_FUNCTION                       the specifiers of an inline function
//
// From 3.11 one native call of the evaluator runs many frames. Such a run begins at a frame marked
// as its entry (3.11) or above a shim (3.12 and later).

#include "collector/bpf/python_records.h"

// NOLINTBEGIN(readability-identifier-naming,google-readability-casting): this is C.
#define PYTHON_BLOCK_BYTES 256
#define PYTHON_FIRST_SHIM_OWNER 3
#define PYTHON_REFERENCE_TAGS 3
#define PYTHON_DIGESTED_BYTES 64
#define PYTHON_NO_HASH (~0ULL)

struct python_walk {
  __u64 frame;      // The next to read. Zero at the end.
  __u64 cframe;     // In 3.11 and 3.12, the current run's record on the native stack.
  __u64 last_code;  // Of the previous frame, which recursion repeats.
  __u64 last_file;  // Likewise a code object's file name, which its callers often share.
  __u32 last_file_digest;
  __u32 last_fingerprint;
  __u32 run_start;  // The number of frames before this run.
  __u32 shape;      // A hash of all the frames' code.
  void* source;     // For PYTHON_READ.
  __u8 block[PYTHON_BLOCK_BYTES + sizeof(__u64)];
  struct python_record record;
};

// Zero if it cannot be read.
PYTHON_FUNCTION __u64 python_word(struct python_walk* walk, __u64 object, __s16 offset) {
  __u64 word = 0;
  return PYTHON_READ(walk, &word, sizeof word, object + offset) ? 0 : word;
}

PYTHON_FUNCTION int python_read_block(struct python_walk* walk, __u64 object, __s16 size) {
  return !PYTHON_READ(walk, walk->block, (__u8)size, object);
}

PYTHON_FUNCTION __u64 python_block_word(const struct python_walk* walk, __s16 offset) {
  return *(const __u64*)&walk->block[offset & (PYTHON_BLOCK_BYTES - sizeof(__u64))];
}

PYTHON_FUNCTION __u32 python_block_int(const struct python_walk* walk, __s16 offset) {
  return *(const __u32*)&walk->block[offset & (PYTHON_BLOCK_BYTES - sizeof(__u32))];
}

PYTHON_FUNCTION __u32 python_mix(__u64 hash, __u64 word) {
  return ((hash ^ word) * 0x9e3779b97f4a7c15ULL) >> 32;
}

// Of a string's length and last bytes. It overwrites the block.
PYTHON_FUNCTION __u32 python_text_digest(struct python_walk* walk,
                                         const struct python_layout* layout, __u64 text) {
  __u64 state = python_word(walk, text, layout->text_state) >> (layout->text_kind_bit & 63);
  __u64 bytes = python_word(walk, text, layout->object_size) * (state & PYTHON_TEXT_WIDTH);
  __u64 end =
      text + bytes + (state & PYTHON_TEXT_ASCII ? layout->text_ascii : layout->text_compact);
  __u64 count = bytes < PYTHON_DIGESTED_BYTES ? bytes : PYTHON_DIGESTED_BYTES;
  __builtin_memset(walk->block, 0, PYTHON_DIGESTED_BYTES);
  if (!(state & PYTHON_TEXT_COMPACT) || !python_read_block(walk, end - count, (__s16)count))
    return 0;
  __u32 digest = bytes;
  for (int at = 0; at < PYTHON_DIGESTED_BYTES; at += sizeof(__u64)) {
    digest = python_mix(digest, python_block_word(walk, (__s16)at));
  }
  return digest;
}

// A freed code object's address is soon reused, and so are those of its name and file; hence their
// contents. Zero if the name is unreadable.
PYTHON_FUNCTION __u32 python_fingerprint(struct python_walk* walk,
                                         const struct python_layout* layout, __u64 name, __u64 file,
                                         __u64 body, __u32 first_line) {
  __u64 hash = python_word(walk, name, layout->text_hash);
  if (!hash) return 0;
  if (hash == PYTHON_NO_HASH) hash = python_text_digest(walk, layout, name);
  if (file != walk->last_file) {
    walk->last_file = file;
    walk->last_file_digest = python_text_digest(walk, layout, file);
  }
  return python_mix(python_mix(python_mix(hash, walk->last_file_digest), body), first_line) | 1;
}

PYTHON_FUNCTION __u32 python_read_fingerprint(struct python_walk* walk,
                                              const struct python_layout* layout, __u64 code) {
  __s16 start = layout->code_block;
  if (!python_read_block(walk, code + start, layout->code_block_bytes)) return 0;
  return python_fingerprint(walk, layout, python_block_word(walk, layout->code_name - start),
                            python_block_word(walk, layout->code_file - start),
                            python_block_word(walk, layout->code_body - start),
                            layout->code_first_line < start
                                ? python_word(walk, code, layout->code_first_line)
                                : python_block_int(walk, layout->code_first_line - start));
}

PYTHON_FUNCTION void python_clear(struct python_walk* walk) {
  walk->frame = walk->cframe = walk->last_code = walk->last_file = 0;
  walk->run_start = walk->shape = walk->last_file_digest = 0;
  walk->record.flags = walk->record.frame_count = 0;
  walk->record.gil_holder = walk->record.counter_count = 0;
}

// The run cannot be followed. The evaluator links a new run in a few instructions, and a thread
// caught among them is shown at the call that leads there, where the version records that.
// A generator that yields looks the same for a moment, so the skipped run may be a long one.
PYTHON_FUNCTION int python_skip_run(struct python_walk* walk, const struct python_layout* layout) {
  walk->frame = 0;
  if (!walk->cframe || walk->run_start != 0 || walk->record.frame_count > 1) {
    walk->record.flags |= PYTHON_BROKEN;
    return 0;
  }
  walk->record.frame_count = 0;
  walk->frame = python_word(walk, python_word(walk, walk->cframe, layout->cframe_previous),
                            layout->cframe_frame);
  walk->cframe = python_word(walk, walk->cframe, layout->cframe_previous);
  walk->record.flags |= PYTHON_SKIPPED_RUN;
  return walk->frame != 0;
}

// Starts at a thread state. Returns whether the thread is in any Python frame.
PYTHON_FUNCTION int python_begin(struct python_walk* walk, const struct python_layout* layout,
                                 __u64 state) {
  walk->frame = python_word(walk, state, layout->thread_frame);
  if (layout->cframe_frame == PYTHON_ABSENT || !walk->frame) return walk->frame != 0;
  walk->cframe = walk->frame;
  walk->frame = python_word(walk, walk->cframe, layout->cframe_frame);
  // A thread that is in no frame has none to skip.
  if (!walk->frame && !python_skip_run(walk, layout)) walk->record.flags &= ~PYTHON_SKIPPED_RUN;
  return walk->frame != 0;
}

PYTHON_FUNCTION int python_end_run(struct python_walk* walk, const struct python_layout* layout,
                                   __u64 anchor) {
  if (walk->cframe) {
    __u64 outer = python_word(walk, walk->cframe, layout->cframe_previous);
    if (walk->frame != python_word(walk, outer, layout->cframe_frame)) {
      return python_skip_run(walk, layout);
    }
    walk->cframe = outer;
  }
  __u64 last = (__u64)walk->record.frame_count - 1;
  COMPILER_OPAQUE(last);
  if (last < MAX_PYTHON_FRAMES && last >= walk->run_start) {
    walk->record.frames[last].context = anchor;
  }
  walk->run_start = walk->record.frame_count;
  return walk->frame != 0;
}

// Takes one frame. Returns whether there are more.
PYTHON_FUNCTION int python_step(struct python_walk* walk, const struct python_layout* layout) {
  __u64 address = walk->frame;
  if (!python_read_block(walk, address, layout->frame_bytes)) return python_skip_run(walk, layout);
  walk->frame = python_block_word(walk, layout->frame_previous);
  if (layout->frame_owner != PYTHON_ABSENT &&
      walk->block[(__u8)layout->frame_owner] >= PYTHON_FIRST_SHIM_OWNER) {
    return python_end_run(walk, layout, address);
  }
  __u64 count = walk->record.frame_count;
  COMPILER_OPAQUE(count);
  if (count >= MAX_PYTHON_FRAMES) {
    walk->frame = address;
    return 0;
  }
  walk->record.frame_count = count + 1;
  struct python_frame* frame = &walk->record.frames[count];
  int has_runs = layout->frame_globals == PYTHON_ABSENT;
  int is_entry =
      layout->frame_is_entry != PYTHON_ABSENT && walk->block[(__u8)layout->frame_is_entry];
  frame->address = address;
  frame->code = python_block_word(walk, layout->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;
  frame->instruction = python_block_int(walk, layout->frame_instruction);
  frame->context = has_runs ? 0 : python_block_word(walk, layout->frame_globals);
  if (!has_runs && count == 0 && python_block_int(walk, layout->frame_blocks)) {
    walk->record.flags |= PYTHON_IN_BLOCK;
  }
  if (frame->code != walk->last_code) {
    walk->last_code = frame->code;
    walk->last_fingerprint = python_read_fingerprint(walk, layout, frame->code);
    walk->shape = python_mix(walk->shape, walk->last_fingerprint);
  }
  frame->fingerprint = walk->last_fingerprint;
  if (is_entry) return python_end_run(walk, layout, walk->cframe);
  if (walk->frame || !has_runs) return walk->frame != 0;
  if (python_skip_run(walk, layout)) return 1;
  walk->record.flags |= PYTHON_BROKEN;
  walk->record.frame_count = count + 1;
  return 0;
}

// After the last step that the caller will take.
PYTHON_FUNCTION void python_finish(struct python_walk* walk) {
  if (walk->frame) walk->record.flags |= PYTHON_TOO_DEEP;
}

// Notes whether the thread collects garbage, and has the GIL or waits for it. `state` is zero for a
// thread that has none, and `futex` for one that is not in that system call.
PYTHON_FUNCTION void python_note_activity(struct python_walk* walk,
                                          const struct python_layout* layout, __u64 runtime,
                                          __u64 state, __u64 futex) {
  if (layout->interpreter_collecting == PYTHON_ABSENT || !(state || futex)) return;
  __u64 interpreter = state ? python_word(walk, state, layout->thread_interpreter)
                            : python_word(walk, runtime, layout->runtime_interpreters);
  __u32 collecting = python_word(walk, interpreter, layout->interpreter_collecting);
  __u64 gil = layout->runtime_gil == PYTHON_ABSENT
                  ? python_word(walk, interpreter, layout->interpreter_gil)
                  : runtime + layout->runtime_gil;
  __u64 holder = python_word(walk, gil, layout->gil_holder);
  if (gil && futex - gil < (__u64)layout->gil_size) {
    walk->record.flags |= PYTHON_GIL_WAIT;
    walk->record.gil_holder = python_word(walk, holder, layout->thread_id);
  } else if (state && holder == state && (__u32)python_word(walk, gil, layout->gil_locked)) {
    walk->record.flags |= PYTHON_HOLDS_GIL | (collecting ? PYTHON_COLLECTING : 0);
  }
}

// Follows a path blindly. The collector checks that its frame was on the stack, and the type of
// what it led to.
PYTHON_FUNCTION void python_read_counter(struct python_walk* walk, const struct counter_path* path,
                                         struct counter_reading* reading) {
  __u64 object = path->root;
  __u64 pair[2] = {0, 0};
  reading->id = reading->length = 0;
  for (int hop = 0; hop < MAX_COUNTER_HOPS && hop < path->hop_count; ++hop) {
    if (PYTHON_READ(walk, pair, sizeof pair, object + path->hops[hop] - sizeof(__u64))) return;
    object = pair[1] & ~(__u64)PYTHON_REFERENCE_TAGS;
    if (hop == 0) reading->owner = object;
  }
  reading->key = pair[0];
  __u64 bytes = path->byte_count;
  __u64 word = path->length_word;
  COMPILER_OPAQUE(bytes);
  COMPILER_OPAQUE(word);
  bytes &= sizeof reading->words - 1;
  word &= COUNTER_WORDS - 1;
  if (PYTHON_READ(walk, reading->words, bytes, object + path->first_byte)) return;
  if (word) {
    reading->length = python_word(walk, reading->words[word] & ~(__u64)PYTHON_REFERENCE_TAGS,
                                  path->length_offset);
  }
  reading->id = path->id;
}

// The word that a thread with these registers waits on, or else zero.
PYTHON_FUNCTION __u64 python_futex_of(const __u64* registers) {
  return registers[REGISTER_SYSCALL] == SYSCALL_FUTEX ? registers[REGISTER_ARGUMENT] : 0;
}
// NOLINTEND(readability-identifier-naming,google-readability-casting)

#endif  // STEPSCOPE_COLLECTOR_BPF_PYTHON_WALK_H_
