#ifndef STEPSCOPE_COLLECTOR_BPF_PYTHON_RECORDS_H_
#define STEPSCOPE_COLLECTOR_BPF_PYTHON_RECORDS_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// What the BPF programs share with the collector about CPython. Read as C and as C++.

#include "collector/bpf/records.h"

// NOLINTBEGIN(performance-enum-size): C cannot choose an enum's size.
enum {
  MAX_PYTHON_LAYOUTS = 64,
  MAX_PYTHON_FRAMES = 1000,
  PYTHON_WALKS_OF_CPU = 2,
  PYTHON_ABSENT = -1,        // In a layout: this version has no such field.
  PYTHON_LAYOUT_SHIFT = 56,  // In thread_slot.python_runtime.
};

enum python_flags {
  PYTHON_TOO_DEEP = 1,
  PYTHON_BROKEN = 2,  // A frame was unreadable, or half linked.
  PYTHON_COLLECTING = 4,
  PYTHON_GIL_WAIT = 8,
  PYTHON_IN_BLOCK = 16,  // Up to 3.10: the innermost frame is inside a try or with.
  PYTHON_HOLDS_GIL = 32,
  PYTHON_WAITING = 64,       // The thread is blocked.
  PYTHON_SKIPPED_RUN = 128,  // Inner frames may be missing.
};
// A string's state, from its kind on.
enum python_text_state {
  PYTHON_TEXT_WIDTH = 7,
  PYTHON_TEXT_COMPACT = 8,
  PYTHON_TEXT_ASCII = 16,
};
// NOLINTEND(performance-enum-size)

// Byte offsets in one build's structs. tools/dev/python_layout.c names the member behind each.
struct python_layout {
  __s16 runtime_interpreters, runtime_gil;
  __s16 interpreter_next, interpreter_threads, interpreter_modules, interpreter_gil;
  __s16 interpreter_collecting;
  __s16 gil_size, gil_holder, gil_locked;
  // Where _Py_DebugOffsets gives some of the others.
  __s16 published_interpreters, published_next, published_threads, published_modules;
  __s16 published_gil, published_gc, published_collecting, published_thread_id, published_frame;
  __s16 thread_next, thread_interpreter, thread_id, thread_frame;
  __s16 thread_exception, thread_exception_type;
  __s16 cframe_frame, cframe_previous;
  __s16 frame_code, frame_instruction, frame_previous, frame_globals, frame_blocks;
  __s16 frame_owner, frame_is_entry;
  __s16 code_name, code_qualified_name, code_file, code_first_line, code_flags, code_constants;
  __s16 code_lines, code_handlers, code_bytecode, code_copies;
  __s16 object_type, object_size;
  __s16 text_hash, text_state, text_kind_bit, text_ascii, text_compact;
  __s16 bytes_data, tuple_items;
  __s16 type_name, type_call, type_flags, type_dict_offset;
  __s16 function_code, function_closure, function_qualified_name;
  __s16 dict_keys, dict_values, keys_count;
  __s16 frame_locals, frame_namespace, frame_value_stack;
  __s16 code_slot_count, code_local_names, code_names, generator_frame, function_globals;
  __s16 type_basic_size, type_next, type_shared_keys;
  __s16 frame_bytes;  // How much of a frame a walk reads.
  // The part of a code object that it reads, and a pointer there that tells bodies apart. It holds
  // no field that is ever watched: the walk would trap on every byte of one.
  __s16 code_block, code_block_bytes, code_body;
};

struct python_frame {
  __u64 address;
  __u64 code;
  // Up to 3.10, the frame's globals. Later, for the first frame of a call of the evaluator, an
  // address in that call's part of the native stack; zero for the others.
  __u64 context;
  __u32 instruction;  // f_lasti up to 3.10; later, the low half of an address.
  __u32 fingerprint;  // Tells code objects at one address apart. Zero if it was unreadable.
};

// Comes just before the stack_record with the same header, or stands alone for a watchpoint's hit.
// Only `frame_count` frames are in the ring.
struct python_record {
  struct record_header header;
  __u32 flags;
  __u32 frame_count;
  __u64 gil_holder;  // Its thread pointer, if the thread waits for the GIL.
  // For a hit:
  __u64 watched_address;
  __u64 event_id;  // Perf's number for the debug register's event. Zero without BPF.
  __u64 pc;
  __u64 new_frame;         // One that has fetched its first instruction before it was linked.
  __u64 exception_object;  // In 3.11, once it has been made.
  __u64 argument;          // For a breakpoint: its function's first.
  __u64 outcome[3];        // If that iterates over an asyncio future: its exception and result.
  char exception[48];      // The type of the one that is being raised, or empty.

  __u64 counter_count;
  struct counter_reading counters[MAX_COUNTERS];

  struct python_frame frames[MAX_PYTHON_FRAMES];  // Innermost first.
};

#endif  // STEPSCOPE_COLLECTOR_BPF_PYTHON_RECORDS_H_
