#ifndef STEPSCOPE_COLLECTOR_BPF_MEMORY_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_MEMORY_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Samples first writes to pages, and the blocks that malloc hands out.
//
// Pages are chosen by address: the first one in each 2 MiB. So any other fault on the host costs
// two tests, and a sampled page that is freed and touched again is always seen again. That page
// also stands for the same 2 MiB whether the kernel maps small pages or a huge one.

#include "collector/bpf/libraries.bpf.h"
#include "collector/bpf/output.bpf.h"
#include "collector/bpf/threads.bpf.h"

#define FAULT_WINDOW_SHIFT 30
// A thread's rate is halved each time that it has had this many stacks in a window.
#define FAULT_STACKS 16
#define MOST_THINNING 20
// A smaller block gets a stack with a chance that is in proportion to its size, down to a limit.
#define SURE_BLOCK 65536
#define MOST_BLOCKS_FOR_A_STACK 32

// Sends the scratch record, with its stack if it has a weight. These give way to all other records.
__attribute__((noinline)) int emit_memory(__u32 id, __u32 user) {
  __u32 key = id;
  void* ring = bpf_map_lookup_elem(&rings, &key);
  struct stack_record* record = scratch_of(user);
  if (!ring || !record) return 0;
  __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
  if (used > attachment_at(id)->ring_bytes / 2) return 0;
  if (record->memory.weight) return emit_stack(id, user);
  struct memory_record small = {record->header, record->memory};
  small.header.kind = RECORD_MEMORY;
  emit_small(id, &small.header, sizeof small, 0);
  return 0;
}

static __always_inline void describe_memory_event(struct stack_record* record, __u32 user,
                                                  __u32 index, struct thread_slot* slot,
                                                  struct task_struct* task) {
  record->header.kind = RECORD_MEMORY_STACK;
  read_clock(&record->header, index, slot, task, 1);
  if (!record->memory.weight) return;
  record->kernel_frames = 0;
  describe_user_stack(record, task);
  slot->thread_pointer = THREAD_POINTER(task);
  if (slot->python_runtime && record->flags && read_python(slot, user, 0))
    record->flags |= STACK_HAS_PYTHON;
}

// How many faults this one stands for, or zero. The chance is fixed before each draw, so that the
// weights add up to the true count.
static __always_inline __u32 draw_fault(struct thread_slot* slot) {
  __u32 window = bpf_ktime_get_ns() >> FAULT_WINDOW_SHIFT;
  if (window != slot->fault_window) {
    __u32 expected = window == slot->fault_window + 1 ? slot->fault_count : 0;
    if (slot->fault_thinning > 0 && expected >> slot->fault_thinning < FAULT_STACKS / 2)
      slot->fault_thinning = expected < FAULT_STACKS ? 0 : slot->fault_thinning - 1;
    slot->fault_window = window;
    slot->fault_count = slot->fault_stacks = 0;
  }
  slot->fault_count++;
  __u32 weight = 1U << (slot->fault_thinning & 31);
  if (bpf_get_prandom_u32() & (weight - 1)) return 0;
  if (++slot->fault_stacks % FAULT_STACKS == 0 && slot->fault_thinning < MOST_THINNING)
    slot->fault_thinning++;
  return weight;
}

// Interrupts are off here, so no switch can need the scheduler's scratch.
SEC("tp_btf/page_fault_user")
int on_page_fault(__u64* ctx) {
  __u64 address = ctx[0];
  __u64 error = ctx[2];
  if (error & FAULT_INSTRUCTION) return report_new_library();
  if (address % SAMPLED_PAGE_SPACING >= PAGE_BYTES || !(error & FAULT_WRITE)) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  struct stack_record* record = scratch_of(SCRATCH_SCHEDULER);
  if (!slot || !record || !slot->attachments) return 0;
  int is_copy = error & FAULT_PAGE_PRESENT;
  // A parent's write leaves the old page to its child, and is no growth of its own.
  if (is_copy && !(BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC)) return 0;
  __u32 weight = draw_fault(slot);
  __u32 page = address / SAMPLED_PAGE_SPACING;
  if (!weight && (is_copy || page == slot->unsampled_page)) return 0;
  slot->unsampled_page = weight ? 0 : page;
  record->memory = (struct memory_event){address - address % PAGE_BYTES, PAGE_BYTES,
                                         is_copy ? MEMORY_COPIED_PAGE : MEMORY_NEW_PAGE, weight};
  describe_memory_event(record, SCRATCH_SCHEDULER, index, slot, task);
  __u32 mask = slot->attachments;
  FOR_EACH_ATTACHMENT(id, mask) emit_memory(id, SCRATCH_SCHEDULER);
  return 0;
}

// `from` is the register that holds what one of glibc's allocation functions has just got.
static __always_inline struct memory_event draw_allocation(__u64* from) {
  __u64 address = 0;
  __u64 bytes = 0;
  bpf_probe_read_kernel(&address, sizeof address, from);
  if (address % 16 == 0) bpf_probe_read_user(&bytes, sizeof bytes, (void*)address - sizeof bytes);
  bytes &= ~(__u64)CHUNK_FLAGS;
  if (bytes == 0 || bytes % 16 != 0 || bytes >> 40)
    return (struct memory_event){.kind = MEMORY_ALLOCATION};
  __u32 weight = bytes >= SURE_BLOCK ? 1 : SURE_BLOCK / bytes;
  if (weight > MOST_BLOCKS_FOR_A_STACK) weight = MOST_BLOCKS_FOR_A_STACK;
  if (bpf_get_prandom_u32() % weight != 0) weight = 0;
  return (struct memory_event){address, bytes, MEMORY_ALLOCATION, weight};
}

// Every hit is sent, so that the collector knows when a register has used up its grant.
static __always_inline void report_memory_hit(__u64 cookie, __u64* registers, __u32 index,
                                              struct thread_slot* slot, struct task_struct* task) {
  struct stack_record* record = scratch_of(SCRATCH_SAMPLE);
  struct python_walk* walk = python_scratch_of(SCRATCH_SAMPLE);
  if (!record || !walk) return;
  __u64 tag = cookie >> COOKIE_TAG_SHIFT;
  record->memory = (struct memory_event){.kind = MEMORY_WRITE, .weight = 1};
  if (tag != WATCH_WRITE) {
    record->memory = draw_allocation(
        registers + (tag == WATCH_BLOCK_IN_RESULT ? REGISTER_RESULT : REGISTER_ARGUMENT));
  }
  describe_memory_event(record, SCRATCH_SAMPLE, index, slot, task);
  // The garbage collector writes to objects wherever it happens to be set off.
  if (tag == WATCH_WRITE && (record->flags & STACK_HAS_PYTHON) &&
      (walk->record.flags & PYTHON_COLLECTING))
    record->memory.weight = 0;
  emit_memory(cookie & COOKIE_ATTACHMENT, SCRATCH_SAMPLE);
}

#endif  // STEPSCOPE_COLLECTOR_BPF_MEMORY_BPF_H_
