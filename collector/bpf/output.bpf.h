#ifndef STEPSCOPE_COLLECTOR_BPF_OUTPUT_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_OUTPUT_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Writing records to the attachments' rings. As a ring fills, stacks are shortened first, then
// samples are dropped, and the last eighth is kept for step boundaries and thread changes.

#include "collector/bpf/kernel_types.h"
#include "collector/bpf/python.bpf.h"

#define SHORT_STACK_BYTES 2048
// Further above the stack pointer than this, an address is taken to be on another stack.
#define LARGEST_STACK_BYTES (64 << 20)

struct ring {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, PAGE_BYTES);
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, MAX_ATTACHMENTS);
  __type(key, __u32);
  __array(values, struct ring);
} rings SEC(".maps");

// A record is built here and then copied. Each user has its own, since they can interrupt another.
enum scratch_user { SCRATCH_SAMPLE, SCRATCH_SCHEDULER, SCRATCH_ITERATOR, SCRATCH_USERS };
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, SCRATCH_USERS);
  __type(key, __u32);
  __type(value, struct stack_record);
} scratch SEC(".maps");

struct attachment_state attachments[MAX_ATTACHMENTS];

#define FOR_EACH_ATTACHMENT(id, mask)                              \
  for (__u32 id = 0; id < MAX_ATTACHMENTS && ((mask) >> id); ++id) \
    if (((mask) >> id) & 1)

static __always_inline struct attachment_state* attachment_at(__u32 id) {
  COMPILER_OPAQUE(id);
  return &attachments[id & (MAX_ATTACHMENTS - 1)];
}

static __always_inline struct stack_record* scratch_of(__u32 user) {
  return bpf_map_lookup_elem(&scratch, &user);
}

static __always_inline void count_loss(struct attachment_state* attachment, __u64* counter,
                                       __u64 time_ns) {
  if (attachment->first_loss_ns == 0) attachment->first_loss_ns = time_ns;
  attachment->last_loss_ns = time_ns;
  __sync_fetch_and_add(counter, 1);
}

// The collector polls, so it is woken only for what is urgent and as a ring passes a quarter full.
static __always_inline __u64 wakeup_flag(struct attachment_state* attachment, __u64 used,
                                         __u64 size, int urgent) {
  __u64 quarter = attachment->ring_bytes / 4;
  return urgent || (used <= quarter && used + size + 8 > quarter) ? BPF_RB_FORCE_WAKEUP
                                                                  : BPF_RB_NO_WAKEUP;
}

static __always_inline void emit_small(__u32 id, struct record_header* record, __u64 size,
                                       int urgent) {
  __u32 key = id;
  void* ring = bpf_map_lookup_elem(&rings, &key);
  if (!ring) return;
  struct attachment_state* attachment = attachment_at(id);
  __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
  if (bpf_ringbuf_output(ring, record, size, wakeup_flag(attachment, used, size, urgent)) != 0) {
    count_loss(attachment, &attachment->lost_other, record->time_ns);
  }
}

// Notes the task's user registers and which part of its stack is in use.
static __always_inline void describe_user_stack(struct stack_record* record,
                                                struct task_struct* task) {
  record->flags = 0;
  record->stack_bytes = 0;
  struct mm_struct* mm = task->mm;
  // During an exec the registers are those of the old program.
  if (!mm || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) return;
  if (bpf_probe_read_kernel(record->registers, sizeof record->registers,
                            (void*)bpf_task_pt_regs(task)) != 0) {
    return;
  }
  // A probed instruction runs from a copy elsewhere.
  if (bpf_core_field_exists(task->utask) && task->utask->active_uprobe &&
      record->registers[REGISTER_PC] - task->utask->xol_vaddr < LONGEST_INSTRUCTION) {
    record->registers[REGISTER_PC] += task->utask->vaddr - task->utask->xol_vaddr;
  }
  // The main thread's stack ends at start_stack, and another's below its thread control block.
  __u64 sp = record->registers[REGISTER_SP];
  __u64 depth = mm->start_stack - sp;
  if (THREAD_POINTER(task) - sp < depth) depth = THREAD_POINTER(task) - sp;
  // An epilogue's unwind rules still point at registers that it has popped.
  record->stack_address = sp - RED_ZONE_BYTES;
  record->stack_bytes = depth + RED_ZONE_BYTES;
  record->flags = STACK_HAS_REGISTERS | STACK_WHOLE;
  if (depth > MAX_STACK_BYTES - RED_ZONE_BYTES) {
    record->stack_bytes = depth > LARGEST_STACK_BYTES ? MAX_STACK_BYTES / 4 : MAX_STACK_BYTES;
    record->flags = STACK_HAS_REGISTERS;
  }
}

static __always_inline void set_kernel_frames(struct stack_record* record, long bytes) {
  record->kernel_frames = bytes > 0 ? bytes / sizeof(__u64) : 0;
}

// Reserving takes a size that the verifier knows, hence a few fixed ones. They spare a second copy
// of the stack and a large buffer on every CPU.
static __always_inline int emit_sized(void* ring, struct stack_record* from, __u64 bytes,
                                      const __u64 room, __u64 wakeup) {
  // The extra page lets the verifier see that a page-sized read at any offset fits.
  const __u64 slack = room > PAGE_BYTES ? PAGE_BYTES : 0;
  struct stack_record* record = bpf_ringbuf_reserve(ring, sizeof *record + room + slack, 0);
  if (!record) return 0;
  bpf_probe_read_kernel(record, sizeof *record, from);
  COMPILER_OPAQUE(bytes);
  if (bytes > room) bytes = room;
  if (bytes < from->stack_bytes) record->flags &= ~STACK_WHOLE;
  record->stack_bytes = bytes;
  char* copy = (char*)(record + 1);
  char* source = (char*)from->stack_address;
  if (bpf_probe_read_user(copy, bytes, source) != 0) {
    // Some page is absent: never touched, swapped out, or past the end. It reads as zeros.
    __u64 first = PAGE_BYTES - (from->stack_address & (PAGE_BYTES - 1));
    COMPILER_OPAQUE(first);
    if (first > PAGE_BYTES) first = PAGE_BYTES;
    bpf_probe_read_user(copy, first, source);
    for (__u64 done = 0; done + PAGE_BYTES < room + slack && done + first < bytes;
         done += PAGE_BYTES) {
      bpf_probe_read_user(copy + first + done, PAGE_BYTES, source + first + done);
    }
  }
  bpf_ringbuf_submit(record, wakeup);
  return 1;
}

// Sends the Python frames that go with a scratch record. Returns whether their code may be new.
__attribute__((noinline)) int emit_python(__u32 id, __u32 user) {
  __u32 key = id;
  void* ring = bpf_map_lookup_elem(&rings, &key);
  struct stack_record* record = scratch_of(user);
  struct python_walk* walk = python_scratch_of(user);
  if (!ring || !record || !walk) return 0;
  walk->record.header = record->header;
  walk->record.header.kind = RECORD_PYTHON;
  read_counters(walk, id);
  bpf_ringbuf_output(ring, &walk->record, python_record_bytes(walk), BPF_RB_NO_WAKEUP);
  return has_new_code(walk, id);
}

// Sends a scratch record, with the current thread's stack. Not static, so it is verified once.
__attribute__((noinline)) int emit_stack(__u32 id, __u32 user) {
  __u32 key = id;
  void* ring = bpf_map_lookup_elem(&rings, &key);
  struct stack_record* record = scratch_of(user);
  if (!ring || !record) return 0;
  struct attachment_state* attachment = attachment_at(id);
  __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
  __u64 bytes = record->stack_bytes;
  if (used > attachment->ring_bytes / 2 && bytes > SHORT_STACK_BYTES) bytes = SHORT_STACK_BYTES;
  int sent = 0;
  if (used < attachment->ring_bytes / 8 * 7) {
    int urgent = (record->flags & STACK_HAS_PYTHON) && emit_python(id, user);
    __u64 most_bytes = 4 * bytes + 4 * PAGE_BYTES + sizeof(struct python_record);
    __u64 wakeup = wakeup_flag(attachment, used, most_bytes, urgent);
    if (bytes <= PAGE_BYTES) {
      sent = emit_sized(ring, record, bytes, PAGE_BYTES, wakeup);
    } else if (bytes <= 3 * PAGE_BYTES) {
      sent = emit_sized(ring, record, bytes, 3 * PAGE_BYTES, wakeup);
    } else if (bytes <= 8 * PAGE_BYTES) {
      sent = emit_sized(ring, record, bytes, 8 * PAGE_BYTES, wakeup);
    } else {
      sent = emit_sized(ring, record, bytes, MAX_STACK_BYTES, wakeup);
    }
  }
  if (!sent) count_loss(attachment, &attachment->lost_samples, record->header.time_ns);
  return 0;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_OUTPUT_BPF_H_
