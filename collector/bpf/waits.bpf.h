#ifndef STEPSCOPE_COLLECTOR_BPF_WAITS_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_WAITS_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Counts each thread's time at every switch, and picks the waits that get a stack:
//
//   A wait of a sampling interval or more always does, and stands for itself.
//   So does one of a millisecond or more, up to the sampling rate.
//   Any other does if the thread's summed waiting crosses a multiple of the interval during it, and
//   then it stands for a whole interval.
//
// A thread is preempted wherever it happens to run, which its CPU samples show as well. So a short
// preemption is sent without a stack if the thread has been sampled lately. On a busy host that
// saves most copies, and the deepest ones.

#include "collector/bpf/output.bpf.h"
#include "collector/bpf/targets.bpf.h"
#include "collector/bpf/threads.bpf.h"

#define NOTABLE_WAIT_NS 1000000
// A thread that gets a third of a CPU nearly always has a sample this recent.
#define RECENT_INTERVALS 8
#define CREDIT_BURST 16
#define CREDIT_FOR_LONG_WAIT 4

// Without sched_exit_tp nothing runs in a woken thread, so stacks are copied as waits begin.
const volatile int has_sched_exit;

// The task that on_switch last saw come on, if it left no wait of it to send. That spares nearly
// every switch a lookup. A flag would not do: where tracepoints are skipped, it outlives its
// switch.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} settled_task SEC(".maps");

static __always_inline __u64* settled_on_this_cpu(void) {
  __u32 first = 0;
  return bpf_map_lookup_elem(&settled_task, &first);
}

static __always_inline int take_credit(struct thread_slot* slot, __u64 now, __u64 interval) {
  // Preemptions come in flurries, and must leave credit for the sleep that follows them.
  __u64 burst = slot->state == STATE_PREEMPTED ? CREDIT_BURST / 2 : CREDIT_BURST;
  if (slot->credit_ns > now + burst * interval) return 0;
  // At a fixed price, credit would keep in step with the crossings. It could then fall to the very
  // waits that should stand for whole intervals, and the rest of the waiting would go unsampled.
  __u64 price = interval / 2 + bpf_get_prandom_u32() % interval;
  slot->credit_ns = (slot->credit_ns > now ? slot->credit_ns : now) + price;
  return 1;
}

// Notes whether an attachment wants the wait that has just ended.
__attribute__((noinline)) int judge_wait(__u32 id, __u32 index) {
  struct thread_slot* slot = slot_at(index);
  __u64 interval = attachment_at(id)->interval_ns;
  if (!slot || interval == 0) return 0;
  __u64 length = slot->wait_blocked_ns + slot->wait_queued_ns;
  // In a loop of a few short waits and a long one, the short ones would take every copy.
  if (!has_sched_exit && length >= interval && slot->credit_ns > CREDIT_FOR_LONG_WAIT * interval)
    slot->credit_ns -= CREDIT_FOR_LONG_WAIT * interval;
  if (length >= interval || slot->wait_has_stack ||
      (has_sched_exit && length >= NOTABLE_WAIT_NS &&
       (slot->wait_exact || take_credit(slot, slot->since_ns, interval)))) {
    slot->wait_exact |= 1U << id;
    slot->wait_due |= 1U << id;
  } else if ((slot->since_ns - slot->cpu_ns) % interval < length) {
    slot->wait_due |= 1U << id;
  }
  if (slot->wait_state != STATE_PREEMPTED || length >= interval ||
      slot->since_ns - slot->running_stack_ns > RECENT_INTERVALS * interval) {
    slot->wait_wants_stack = 1;
  }
  return 0;
}

static __always_inline void describe_switch(struct record_header* header, __u32 kind, __u32 index,
                                            struct thread_slot* slot) {
  header->kind = kind;
  header->slot = index;
  header->pid = slot->pid;
  header->tid = slot->tid;
  header->time_ns = slot->since_ns;
  header->cpu_ns = slot->cpu_ns;
  header->blocked_ns = slot->blocked_ns;
}

__attribute__((noinline)) int emit_wait(__u32 id, __u32 index) {
  struct thread_slot* slot = slot_at(index);
  struct stack_record* record = scratch_of(SCRATCH_SCHEDULER);
  if (!slot || !record) return 0;
  describe_switch(&record->header, RECORD_WAIT, index, slot);
  record->state = slot->wait_state;
  record->wait_blocked_ns = slot->wait_blocked_ns;
  record->wait_queued_ns = slot->wait_queued_ns;
  record->flags = (record->flags & ~STACK_EXACT) | ((slot->wait_exact >> id) & 1) * STACK_EXACT;
  record->waker_pid = record->waker_tid = 0;
  struct thread_slot* waker = slot_at(slot->waker - 1);
  if (waker && slot->wait_state != STATE_PREEMPTED && ((waker->attachments >> id) & 1)) {
    record->waker_pid = waker->pid;
    record->waker_tid = waker->tid;
  }
  return emit_stack(id, SCRATCH_SCHEDULER);
}

// `record` is the user's scratch.
static __always_inline void describe_own_stacks(void* ctx, struct stack_record* record, __u32 user,
                                                struct thread_slot* slot,
                                                struct task_struct* task) {
  describe_user_stack(record, task);
  set_kernel_frames(record,
                    bpf_get_stack(ctx, record->kernel_stack, sizeof record->kernel_stack, 0));
  slot->thread_pointer = THREAD_POINTER(task);
  if (slot->python_runtime && record->flags &&
      read_python(slot, user, python_futex_of(record->registers))) {
    record->flags |= STACK_HAS_PYTHON;
    struct python_walk* walk = python_scratch_of(user);
    __u8 state = has_sched_exit ? slot->wait_state : slot->state;
    if (walk && user == SCRATCH_SCHEDULER && state != STATE_PREEMPTED)
      walk->record.flags |= PYTHON_WAITING;
  }
}

// Not static, so that the verifier follows its branches once and not for each attachment.
__attribute__((noinline)) int keep_shortest_interval(__u32 id, __u64* shortest) {
  __u64 interval = attachment_at(id)->interval_ns;
  if (shortest && (*shortest == 0 || interval < *shortest)) *shortest = interval;
  return 0;
}

static __always_inline void copy_stack_as_wait_begins(void* ctx, __u32 index,
                                                      struct thread_slot* slot,
                                                      struct task_struct* task) {
  __u32 mask = slot->attachments;
  __u64 interval = 0;
  FOR_EACH_ATTACHMENT(id, mask) keep_shortest_interval(id, &interval);
  struct stack_record* record = scratch_of(SCRATCH_SCHEDULER);
  if (!record || interval == 0 || !take_credit(slot, slot->since_ns, interval)) return;
  slot->wait_has_stack = 1;
  describe_switch(&record->header, RECORD_WAIT_BEGIN, index, slot);
  record->state = slot->state;
  read_memory_use(&record->header, task);
  describe_own_stacks(ctx, record, SCRATCH_SCHEDULER, slot, task);
  describe_target(record, task);
  FOR_EACH_ATTACHMENT(id, mask) emit_stack(id, SCRATCH_SCHEDULER);
}

static __always_inline void switch_out(struct thread_slot* slot, struct task_struct* task,
                                       int preempted, __u64 now) {
  slot->sequence++;
  COMPILER_BARRIER();
  slot->cpu_ns += now - slot->since_ns - stolen_since_switch(slot, task, now);
  slot->since_ns = now;
  slot->state = preempted ? STATE_PREEMPTED : state_off_cpu(task);
  slot->wait_has_stack = 0;
  slot->wait_due = 0;
  COMPILER_BARRIER();
  slot->sequence++;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64* ctx) {
  struct task_struct* previous = (void*)ctx[1];
  struct task_struct* next = (void*)ctx[2];
  __u32 out_index = index_of(previous);
  __u32 in_index = index_of(next);
  __u64* settled = has_sched_exit ? settled_on_this_cpu() : 0;
  if (settled) *settled = (__u64)next;
  if (out_index >= MAX_THREADS && in_index >= MAX_THREADS) return 0;
  __u64 now = bpf_ktime_get_ns();

  struct thread_slot* slot = slot_at(out_index);
  if (slot) {
    make_up_for_missed_switch(slot, previous, now);
    switch_out(slot, previous, ctx[0] & 1, now);
    if (!has_sched_exit) copy_stack_as_wait_begins(ctx, out_index, slot, previous);
  }
  slot = slot_at(in_index);
  if (!slot) return 0;
  switch_in(slot, next, now);
  if (slot->wait_state == STATE_NEW) return 0;
  __u32 mask = slot->attachments;
  FOR_EACH_ATTACHMENT(id, mask) judge_wait(id, in_index);
  if (settled && slot->wait_due) *settled = 0;

  struct stack_record* record = has_sched_exit ? 0 : scratch_of(SCRATCH_SCHEDULER);
  if (!record) return 0;
  record->kernel_frames = record->stack_bytes = record->file.mode = 0;
  record->flags = slot->wait_has_stack || slot->wait_wants_stack ? 0 : STACK_BORROWED;
  mask = slot->wait_due;
  if (mask) read_memory_use(&record->header, next);
  FOR_EACH_ATTACHMENT(id, mask) emit_wait(id, in_index);
  return 0;
}

// Runs in the woken thread, whose stacks are still those of its wait.
SEC("tp_btf/sched_exit_tp")
int on_switched_in(__u64* ctx) {
  __u64* settled = settled_on_this_cpu();
  if (!settled) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  int is_settled = *settled == (__u64)task;
  *settled = 0;
  if (is_settled) return 0;
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  if (!slot) return 0;
  __u32 mask = slot->attachments;
  if (make_up_for_missed_switch(slot, task, bpf_ktime_get_ns()) && slot->wait_state != STATE_NEW) {
    FOR_EACH_ATTACHMENT(id, mask) judge_wait(id, index);
  }
  mask = slot->wait_due;
  if (!mask) return 0;
  struct stack_record* record = scratch_of(SCRATCH_SCHEDULER);
  if (!record) return 0;
  // A thread that yields has chosen where it leaves the CPU, and may hardly ever be sampled there.
  int has_yielded = SYSCALL_OF(task) == SYSCALL_YIELD;
  if (slot->wait_wants_stack || has_yielded) {
    describe_own_stacks(ctx, record, SCRATCH_SCHEDULER, slot, task);
    if (slot->wait_state == STATE_PREEMPTED && !has_yielded)
      slot->running_stack_ns = slot->since_ns;
  } else {
    record->flags = STACK_BORROWED;
    record->kernel_frames = record->stack_bytes = 0;
  }
  read_memory_use(&record->header, task);
  describe_target(record, task);
  FOR_EACH_ATTACHMENT(id, mask) emit_wait(id, index);
  // Only now, so that no sample gets into the ring ahead of the wait that it follows.
  slot->wait_due = 0;
  return 0;
}

// Whether the current task itself is doing the waking, and not an interrupt that landed on it. An
// interrupt either came from user mode or runs on a stack of its own. So does the delivery of a
// packet over loopback, which is the sender's doing all the same.
static __always_inline int in_system_call(void* ctx, struct task_struct* task) {
  __s64 syscall = SYSCALL_OF(task);
  if (syscall < 0 || SYSCALL_SENDS(syscall)) return syscall >= 0;
  __u64 here = 0;
  bpf_probe_read_kernel(&here, sizeof here, &ctx);
  return here - (__u64)BPF_CORE_READ(task, stack) < KERNEL_STACK_BYTES;
}

// Runs in the waker. It leaves the totals alone: the woken thread may not have switched out yet.
SEC("tp_btf/sched_waking")
int on_waking(__u64* ctx) {
  struct thread_slot* slot = slot_at(index_of((void*)ctx[0]));
  if (!slot) return 0;
  slot->woken_ns = bpf_ktime_get_ns();
  struct task_struct* waker = bpf_get_current_task_btf();
  __u32 index = index_of(waker);
  slot->waker = index < MAX_THREADS && in_system_call(ctx, waker) ? index + 1 : 0;
  return 0;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_WAITS_BPF_H_
