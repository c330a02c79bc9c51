#ifndef STEPSCOPE_COLLECTOR_BPF_RECORDS_H_
#define STEPSCOPE_COLLECTOR_BPF_RECORDS_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The memory that the BPF programs share with the collector. Read as C and as C++.

#include <linux/types.h>

#include "collector/arch/kernel_x86_64.h"

// Hides a value from the compiler, which would drop a check or a mask that the verifier needs.
#define COMPILER_OPAQUE(value) asm volatile("" : "+r"(value))

#define COUNTER_KEY(tid, attachment) ((__u64)(tid) * MAX_ATTACHMENTS + (attachment))

// NOLINTBEGIN(performance-enum-size): C cannot choose an enum's size.
enum {
  MAX_ATTACHMENTS = 32,
  MAX_THREADS = 32768,
  MAX_KERNEL_FRAMES = 48,
  KERNEL_NAME_BYTES = 128,
  MAX_STACK_BYTES = 128 * 1024,
  FILE_NAME_PARTS = 3,
  FILE_NAME_BYTES = 48,
  MAX_MARK_BYTES = 4096,
  MAX_COUNTERS = 8,  // Of one thread.
  MAX_COUNTER_HOPS = 12,
  COUNTER_WORDS = 8,
  // After this long without news of its tasks, the collector may read an attachment's ring seldom.
  CALM_AFTER_NS = 1000000000,
  // One page in each such stretch of addresses is sampled. See memory.bpf.h.
  SAMPLED_PAGE_SPACING = 2 << 20,
  // The flags in the word that glibc's malloc keeps before each block, with the block's size.
  CHUNK_PREVIOUS_IN_USE = 1,
  CHUNK_MAPPED = 2,
  CHUNK_FLAGS = 7,
};

// In the order of stepscope::ThreadState.
enum thread_state {
  STATE_RUNNING,
  STATE_PREEMPTED,
  STATE_SLEEPING,
  STATE_UNINTERRUPTIBLE,
  STATE_DISK,
  STATE_STOPPED,
  STATE_NEW,
};

enum record_kind {
  RECORD_SAMPLE,        // stack_record
  RECORD_WAIT,          // stack_record, as the wait ends
  RECORD_WAIT_BEGIN,    // stack_record, only without sched_exit_tp
  RECORD_SNAPSHOT,      // stack_record of a thread that is off the CPU
  RECORD_PROBE,         // probe_record
  RECORD_PYTHON,        // python_record, for the stack_record that follows
  RECORD_WATCH,         // python_record
  RECORD_MARK,          // mark_record
  RECORD_MEMORY,        // memory_record
  RECORD_MEMORY_STACK,  // stack_record
  RECORD_NEW_LIBRARY,   // record_header with only a time. It is sent to wake the collector.
  RECORD_FOUND,         // task_record, for a thread that existed at attach
  RECORD_FORK,          // task_record
  RECORD_EXEC,          // task_record
  RECORD_EXIT,          // task_record
  RECORD_FORBIDDEN,     // task_record, in place of the exec of a program that may not be recorded
};

enum stack_flags {
  STACK_HAS_REGISTERS = 1,
  STACK_WHOLE = 2,  // The copy reaches the top of the stack.
  STACK_EXACT = 4,  // The wait stands for itself, not for a sampling interval.
  STACK_HAS_PYTHON = 8,
  STACK_IN_COPY = 16,   // The sample has interrupted a block copy in a thread of an interpreter.
  STACK_BORROWED = 32,  // No stack was copied. The thread's latest running one stands in.
};

enum memory_event_kind { MEMORY_NEW_PAGE, MEMORY_COPIED_PAGE, MEMORY_ALLOCATION, MEMORY_WRITE };

// A debug register's tag, in the order of Watchpoint::MemoryEvent.
enum watch_tag { WATCH_PYTHON, WATCH_BLOCK_IN_RESULT, WATCH_BLOCK_IN_ARGUMENT, WATCH_WRITE };

enum iterator_mode { ITERATE_ENROL, ITERATE_SNAPSHOT };

// A probe's cookie holds its attachment in the low bits, then these, then the collector's own.
enum cookie_bits {
  COOKIE_ATTACHMENT = MAX_ATTACHMENTS - 1,
  COOKIE_LIMITED = 32,            // Of a debug register that the kernel counts down.
  COOKIE_FIRST_INSTRUCTION = 64,  // Of a watchpoint.
  COOKIE_WAKE_ON_NEW_CALLER = 128,
  COOKIE_TAG_SHIFT = 8,
};
// NOLINTEND(performance-enum-size)

// One recorded thread. The scheduler's tracepoints keep it; the collector reads it in place.
struct thread_slot {
  __u32 sequence;     // Odd while the totals change.
  __u32 attachments;  // One bit each.
  __s32 pid;
  __s32 tid;       // Zero while the slot is free.
  __u64 since_ns;  // The last switch, up to which the totals count.
  __u64 cpu_ns;
  __u64 blocked_ns;
  __u64 woken_ns;     // The latest wake-up, which may come before the switch away from the thread.
  __u64 stolen_base;  // The CPU's stolen and interrupt time when the thread came on.
  __u8 state;
  __u8 wait_state;
  __u8 wait_has_stack;  // Its stack was copied as it began.
  __u8 wanted;          // Set by the collector, to ask for a snapshot.
  __u32 waker;          // Slot number plus one.

  __u64 stolen_ns;  // Since the thread came on, as of its latest sample.
  __u64 credit_ns;  // A token bucket for stacks of short waits.
  // The wait that just ended, until the thread is back in its own context.
  __u64 wait_blocked_ns;
  __u64 wait_queued_ns;
  __u32 wait_due;
  __u32 wait_exact;
  __u32 wait_wants_stack;
  __u64 running_stack_ns;  // When it was last sampled, or preempted with a stack.
  __u64 thread_pointer;    // As of its latest stack.
  __u64 python_runtime;    // Set by the collector: the address of _PyRuntime, and a layout's index.
  __u64 python_state;      // Where its PyThreadState was last found.
  __u64 code_pages;        // Its process's executable pages, when it last faulted on one.

  // Of its faults on sampled pages.
  __u32 fault_window;    // The latest one's, in units of about a second.
  __u32 fault_count;     // In that window.
  __u32 unsampled_page;  // The latest that was sent without a stack.
  __u16 fault_stacks;    // In that window.
  __u16 fault_thinning;  // One in 2 to this power gets a stack.
};

struct attachment_state {
  __u64 interval_ns;  // Of waits.
  __u64 ring_bytes;
  __u32 sampler;
  __u16 wake_on_tasks;
  __u16 restricted;  // It is for someone who may not trace a privileged program.
  __u64 lost_samples;
  __u64 lost_other;
  __u64 first_loss_ns;
  __u64 last_loss_ns;
  __u64 refused_threads;
  __u64 last_task_ns;  // When a task last began, ran a program or ended.
};

struct iterator_request {
  __u32 mode;
  __u32 attachment;
  __s32 root_pid;
  __s32 own_pid;
  __u32 enrolled;
};

struct name_request {
  __u64 address;
  char name[KERNEL_NAME_BYTES];
};

struct record_header {
  __u32 kind;
  __u32 slot;
  __s32 pid;
  __s32 tid;
  __u64 time_ns;
  __u64 cpu_ns;
  __u64 blocked_ns;
  __u32 faults;
  __u32 major_faults;
  __u32 resident_pages;  // Zero if these five are not known.
  __u32 anonymous_pages;
  __u64 shared_pages;
};

// The way from a fixed address to an object that counts a loop's passes. Each hop adds an offset
// and follows the pointer there.
struct counter_path {
  __u64 root;
  __u32 id;
  __u8 hop_count;
  __u8 byte_count;      // Of the object's bytes that are copied,
  __s16 first_byte;     // and where they begin.
  __u16 length_word;    // If not zero, this copied word points to a sequence,
  __s16 length_offset;  // whose length is here.
  __s32 hops[MAX_COUNTER_HOPS];
};

// What one attachment wants read with each stack of one thread.
struct counter_paths {
  __u64 count;
  struct counter_path paths[MAX_COUNTERS];
};

struct counter_reading {
  __u64 id;     // Zero if the path led nowhere.
  __u64 owner;  // Where the first hop led.
  __u64 key;    // The word before the last pointer, which in a dict is its key.
  __u64 length;
  __u64 words[COUNTER_WORDS];
};

// The file behind a wait's descriptor.
struct wait_file {
  __u64 inode;
  __u64 mode;                                    // Zero if there is none.
  char names[FILE_NAME_PARTS][FILE_NAME_BYTES];  // Its own first, and then its folders'.
};

// A page has been written to for the first time, malloc has handed out a block, or a watched word
// has been written.
struct memory_event {
  __u64 address;
  __u64 bytes;  // Zero if a breakpoint's register held no block.
  __u32 kind;
  __u32 weight;  // With a stack: how many like events it stands for.
};

struct memory_record {
  struct record_header header;
  struct memory_event event;
};

// Followed in the ring by `stack_bytes` of the user stack, from `stack_address` up.
struct stack_record {
  struct record_header header;
  __u64 wait_blocked_ns;
  __u64 wait_queued_ns;
  __s32 waker_pid;
  __s32 waker_tid;
  __u32 sequence;  // Of the slot, for a snapshot.
  __u8 state;
  __u8 flags;
  __u16 kernel_frames;
  __u64 gauge_ns;  // Only for RECORD_SAMPLE. See time_gauge.
  __u64 stack_address;
  __u64 stack_bytes;
  struct wait_file file;       // Only for RECORD_WAIT and RECORD_WAIT_BEGIN.
  struct memory_event memory;  // Only for RECORD_MEMORY_STACK.
  __u64 registers[REGISTER_WORDS];
  __u64 kernel_stack[MAX_KERNEL_FRAMES];
};

struct probe_record {
  struct record_header header;
  __u64 tag;
  __u64 pc;
  __u64 sp;
  __u64 stack_word;  // At a function's entry, its return address.
};

// Followed in the ring by `size` bytes from the job: a mark of a named step. See docs/formats.md.
struct mark_record {
  struct record_header header;
  __u64 size;
};

struct task_record {
  struct record_header header;
  __s32 parent_pid;
  __s32 related_tid;  // For a fork, the thread that forked. For an exec, the thread's former id.
  __s32 inner_tid;
  __s32 wait_status;
  __u16 shares_memory;  // With the thread that forked.
  __u16 is_oom_victim;
  char name[16];
};

#endif  // STEPSCOPE_COLLECTOR_BPF_RECORDS_H_
