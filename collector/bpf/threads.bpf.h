#ifndef STEPSCOPE_COLLECTOR_BPF_THREADS_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_THREADS_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The table of recorded threads, and their clocks.

#include "collector/bpf/kernel_types.h"

// A thread's slot number plus one.
struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, __u32);
} slot_of_task SEC(".maps");

// Mapped by the collector, which so finds long waits without a system call for each thread.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, MAX_THREADS);
  __type(key, __u32);
  __type(value, struct thread_slot);
} slots SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_STACK);
  __uint(max_entries, MAX_THREADS);
  __type(value, __u32);
} free_slots SEC(".maps");

__u32 slots_used;
// How deep the profiler's own PID namespace is. Recorded tasks are in it or below it.
__u32 pid_level;

static __always_inline struct thread_slot* slot_at(__u32 index) {
  return bpf_map_lookup_elem(&slots, &index);
}

// Out of range for a task that is not recorded.
static __always_inline __u32 index_of(struct task_struct* task) {
  // Most of a host's tasks have no storage at all, and are spared the helper's call.
  if (!task->bpf_storage) return -1;
  __u32* stored = bpf_task_storage_get(&slot_of_task, task, 0, 0);
  return stored ? *stored - 1 : -1;
}

static __always_inline int tid_at_level(struct task_struct* task, __u32 level) {
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  if (BPF_CORE_READ(pid, level) < level) return 0;
  struct upid* id = (void*)&pid->numbers[0] + level * bpf_core_type_size(struct upid);
  return BPF_CORE_READ(id, nr);
}

static __always_inline int pid_of(struct task_struct* task) {
  return tid_at_level(BPF_CORE_READ(task, group_leader), pid_level);
}

// Time that the task's CPU has spent for the hypervisor or, where the kernel counts that apart, in
// interrupts. The kernel leaves the same time out of a thread's CPU clock.
static __always_inline __u64 stolen_total(struct task_struct* task) {
  if (!bpf_core_field_exists(task->se.cfs_rq)) return 0;
  struct rq* rq = task->se.cfs_rq->rq;
  return rq->clock - rq->clock_task;
}

static __always_inline __u64 stolen_since_switch(struct thread_slot* slot, struct task_struct* task,
                                                 __u64 now) {
  // Another CPU may be between its updates of the two clocks, so the difference is clamped.
  __s64 stolen = stolen_total(task) - slot->stolen_base;
  __s64 elapsed = now - slot->since_ns;
  if (stolen > elapsed) stolen = elapsed;
  return stolen < 0 ? 0 : stolen;
}

static __always_inline __u8 state_off_cpu(struct task_struct* task) {
  __u32 state = task->__state;
  // A thread can be woken on its way to sleep.
  if (state == 0 || state == TASK_WAKING) return STATE_PREEMPTED;
  if (state & TASK_STOPPED_OR_TRACED) return STATE_STOPPED;
  if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) != TASK_UNINTERRUPTIBLE) return STATE_SLEEPING;
  return BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) ? STATE_DISK : STATE_UNINTERRUPTIBLE;
}

// The blocked part of the time since the thread left the CPU. The rest is run-queue time. A wake-up
// from before the switch is stale, or else raced with it and the wait is too short to matter.
static __always_inline __u64 blocked_since_switch(struct thread_slot* slot, __u64 now) {
  if (slot->state == STATE_PREEMPTED || slot->state == STATE_NEW) return 0;
  __u64 woken = slot->woken_ns;
  return (woken > slot->since_ns && woken < now ? woken : now) - slot->since_ns;
}

static __always_inline void switch_in(struct thread_slot* slot, struct task_struct* task,
                                      __u64 now) {
  slot->sequence++;
  COMPILER_BARRIER();
  __u64 blocked = blocked_since_switch(slot, now);
  slot->wait_state = slot->state == STATE_RUNNING ? STATE_SLEEPING : slot->state;
  slot->wait_blocked_ns = blocked;
  slot->wait_queued_ns = now - slot->since_ns - blocked;
  slot->wait_exact = slot->wait_wants_stack = 0;
  slot->blocked_ns += blocked;
  slot->since_ns = now;
  slot->stolen_base = stolen_total(task);
  slot->stolen_ns = 0;
  slot->state = STATE_RUNNING;
  COMPILER_BARRIER();
  slot->sequence++;
}

// The scheduler's own count, which lags by up to a tick.
static __always_inline __u64 ran_since_switch(struct task_struct* task) {
  return task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
}

// For the current task. Some kernels now and then skip a tracepoint, which would leave it waiting
// in its slot, and unsampled, until its next switch. Its own count tells when it came on. Returns
// whether a switch had been missed.
static __always_inline int make_up_for_missed_switch(struct thread_slot* slot,
                                                     struct task_struct* task, __u64 now) {
  if (slot->state == STATE_RUNNING || (slot->sequence & 1)) return 0;
  __u64 ran = ran_since_switch(task);
  switch_in(slot, task, ran < now - slot->since_ns ? now - ran : slot->since_ns);
  return 1;
}

// The kernel's counts of file, anonymous, swapped and shared pages, in that order. Each CPU may
// hold back a few dozen.
static __always_inline void read_memory_use(struct record_header* header,
                                            struct task_struct* task) {
  struct mm_struct* mm = task->mm;
  __s64 files = 0;
  __s64 anonymous = 0;
  __s64 swapped = 0;
  __s64 shared = 0;
  if (bpf_core_type_exists(struct mm_rss_stat)) {
    struct mm_struct___shared* old = (void*)mm;
    files = BPF_CORE_READ(old, rss_stat.count[0].counter);
    anonymous = BPF_CORE_READ(old, rss_stat.count[1].counter);
    swapped = BPF_CORE_READ(old, rss_stat.count[2].counter);
    shared = BPF_CORE_READ(old, rss_stat.count[3].counter);
  } else if (mm) {
    files = mm->rss_stat[0].count;
    anonymous = mm->rss_stat[1].count;
    swapped = mm->rss_stat[2].count;
    shared = mm->rss_stat[3].count;
  }
  __s64 resident = files + anonymous + shared;
  header->resident_pages = resident > 0 ? resident : 1;
  header->shared_pages = shared > 0 ? shared : 0;
  header->anonymous_pages = anonymous + swapped > 0 ? anonymous + swapped : 0;
  header->major_faults = task->maj_flt;
  header->faults = task->min_flt + task->maj_flt;
}

// Fills a header with the thread's totals at this instant.
static __always_inline void read_clock(struct record_header* header, __u32 index,
                                       struct thread_slot* slot, struct task_struct* task,
                                       int is_current) {
  header->slot = index;
  header->pid = slot->pid;
  header->tid = slot->tid;
  read_memory_use(header, task);
  if (is_current && slot->state != STATE_RUNNING)
    make_up_for_missed_switch(slot, task, bpf_ktime_get_ns());
  // Probes and the iterator can be preempted, and then the totals move under them.
  for (int attempt = 0; attempt < 3; ++attempt) {
    __u32 sequence = slot->sequence;
    COMPILER_BARRIER();
    __u64 now = header->time_ns = bpf_ktime_get_ns();
    header->cpu_ns = slot->cpu_ns;
    header->blocked_ns = slot->blocked_ns;
    if (is_current || slot->state == STATE_RUNNING) {
      header->cpu_ns += now - slot->since_ns - stolen_since_switch(slot, task, now);
    } else {
      header->blocked_ns += blocked_since_switch(slot, now);
    }
    COMPILER_BARRIER();
    if (sequence == slot->sequence && !(sequence & 1)) return;
  }
}

static __always_inline void free_slot(__u32 index, struct thread_slot* slot) {
  slot->attachments = 0;
  slot->tid = 0;
  slot->sequence += 2;
  bpf_map_push_elem(&free_slots, &index, 0);
}

// Ends the task's use of its slot, if nobody else has yet.
static __always_inline void release_slot(struct task_struct* task) {
  __u32* stored = bpf_task_storage_get(&slot_of_task, task, 0, 0);
  if (!stored) return;
  __u32 index = __sync_lock_test_and_set(stored, 0) - 1;
  struct thread_slot* slot = slot_at(index);
  if (slot) free_slot(index, slot);
}

// The task's slot number, which is new if it had none, and out of range if there is no room.
static __always_inline __u32 claim_slot(struct task_struct* task, __u8 state) {
  __u32* stored = bpf_task_storage_get(&slot_of_task, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!stored) return -1;
  if (*stored) return *stored - 1;
  __u32 index = 0;
  if (bpf_map_pop_elem(&free_slots, &index) != 0) {
    if (slots_used >= MAX_THREADS) return -1;
    index = __sync_fetch_and_add(&slots_used, 1);
  }
  struct thread_slot* slot = slot_at(index);
  if (!slot) return -1;
  *slot = (struct thread_slot){
      .sequence = slot->sequence + 2,
      .pid = pid_of(task),
      .tid = tid_at_level(task, pid_level),
      .since_ns = bpf_ktime_get_ns(),
      .stolen_base = stolen_total(task),
      .state = state,
      .thread_pointer = THREAD_POINTER(task),
      .code_pages = BPF_CORE_READ(task, mm, exec_vm),
  };
  // A fork and the iterator can meet on one task.
  if (__sync_val_compare_and_swap(stored, 0, index + 1) != 0) free_slot(index, slot);
  return *stored - 1;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_THREADS_BPF_H_
