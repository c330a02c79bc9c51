#ifndef STEPSCOPE_COLLECTOR_BPF_TASKS_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_TASKS_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Which threads are recorded: those found at attach, and all that they start.

#include "collector/bpf/output.bpf.h"
#include "collector/bpf/threads.bpf.h"

#define MAX_ANCESTORS 128

// The collector sets it before each run of the iterator, and runs one at a time.
struct iterator_request request;

static __always_inline void describe_task(struct task_record* record, struct task_struct* task) {
  record->parent_pid = pid_of(BPF_CORE_READ(task, real_parent));
  record->inner_tid = tid_at_level(task, BPF_CORE_READ(task, thread_pid, level));
  bpf_core_read(record->name, sizeof record->name, &task->comm);
}

__attribute__((noinline)) int emit_task(__u32 id, struct task_record* record) {
  if (!record) return 0;
  struct attachment_state* attachment = attachment_at(id);
  // Step probes must reach a new process or program before it calls anything.
  int urgent = attachment->wake_on_tasks &&
               (record->header.pid == record->header.tid || record->header.kind == RECORD_EXIT);
  urgent |= record->header.time_ns > attachment->last_task_ns + CALM_AFTER_NS;
  attachment->last_task_ns = record->header.time_ns;
  // Those of a forbidden process must go at once.
  urgent |= record->header.kind == RECORD_FORBIDDEN;
  emit_small(id, &record->header, sizeof *record, urgent);
  return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64* ctx) {
  struct task_struct* parent = (void*)ctx[0];
  struct task_struct* child = (void*)ctx[1];
  struct thread_slot* parent_slot = slot_at(index_of(parent));
  __u32 mask = parent_slot ? parent_slot->attachments : 0;
  if (!mask) return 0;
  struct task_record record = {
      .header.kind = RECORD_FORK,
      .related_tid = parent_slot->tid,
      .shares_memory = BPF_CORE_READ(parent, mm) == BPF_CORE_READ(child, mm),
  };
  __u32 index = claim_slot(child, STATE_NEW);
  struct thread_slot* slot = slot_at(index);
  if (!slot) {
    FOR_EACH_ATTACHMENT(id, mask) __sync_fetch_and_add(&attachment_at(id)->refused_threads, 1);
    return 0;
  }
  slot->python_runtime = parent_slot->python_runtime;
  read_clock(&record.header, index, slot, child, 0);
  describe_task(&record, child);
  __sync_fetch_and_or(&slot->attachments, mask);
  FOR_EACH_ATTACHMENT(id, mask) emit_task(id, &record);
  return 0;
}

// Takes a thread that has run a privileged program from an attachment that may not follow it.
__attribute__((noinline)) int emit_exec(__u32 id, struct task_record* record, int privileged) {
  if (!record) return 0;
  struct thread_slot* slot = slot_at(record->header.slot);
  int forbidden = privileged && attachment_at(id)->restricted;
  if (slot && forbidden)
    __sync_fetch_and_and(&slot->attachments, ~(1U << (id & COOKIE_ATTACHMENT)));
  record->header.kind = forbidden ? RECORD_FORBIDDEN : RECORD_EXEC;
  return emit_task(id, record);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64* ctx) {
  struct task_struct* task = (void*)ctx[0];
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  if (!slot) return 0;
  struct task_record record = {.header.kind = RECORD_EXEC, .related_tid = slot->tid};
  // Whichever thread execs becomes the main thread.
  slot->tid = slot->pid;
  slot->python_runtime = slot->python_state = slot->running_stack_ns = 0;
  read_clock(&record.header, index, slot, task, 1);
  describe_task(&record, task);
  // It is setuid or setgid, has file capabilities, or may be run but not read.
  struct linux_binprm* program = (void*)ctx[2];
  int privileged = BPF_CORE_READ_BITFIELD_PROBED(program, secureexec) |
                   (program->interp_flags & BINPRM_FLAGS_ENFORCE_NONDUMP);
  __u32 mask = slot->attachments;
  FOR_EACH_ATTACHMENT(id, mask) emit_exec(id, &record, privileged);
  return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64* ctx) {
  struct task_struct* task = (void*)ctx[0];
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  if (!slot) return 0;
  struct task_record record = {.header.kind = RECORD_EXIT, .wait_status = task->exit_code};
  record.is_oom_victim = BPF_CORE_READ(task, signal, oom_mm) != 0;
  read_clock(&record.header, index, slot, task, 1);
  // A sample that came after this record would be taken for a new thread's.
  __u32 mask = __sync_lock_test_and_set(&slot->attachments, 0);
  FOR_EACH_ATTACHMENT(id, mask) emit_task(id, &record);
  release_slot(task);
  return 0;
}

static __always_inline int descends_from_root(struct task_struct* task) {
  for (int i = 0; i < MAX_ANCESTORS; ++i) {
    int pid = pid_of(task);
    if (pid == request.root_pid) return 1;
    // The profiler may be a child of its target, and must not record itself.
    if (pid == 0 || pid == request.own_pid) return 0;
    task = BPF_CORE_READ(task, real_parent);
  }
  return 0;
}

static __always_inline void enrol(struct task_struct* task) {
  struct task_struct* self = bpf_get_current_task_btf();
  pid_level = BPF_CORE_READ(self, thread_pid, level);
  if ((task->flags & PF_EXITING) || !descends_from_root(task)) return;
  __u32 id = request.attachment & (MAX_ATTACHMENTS - 1);
  __u8 state = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) ? STATE_RUNNING : state_off_cpu(task);
  __u32 index = claim_slot(task, state);
  struct thread_slot* slot = slot_at(index);
  if (!slot) {
    __sync_fetch_and_add(&attachment_at(id)->refused_threads, 1);
    return;
  }
  if ((slot->attachments >> id) & 1) return;
  COMPILER_BARRIER();
  // It may have passed its exit's tracepoint before it had a slot.
  if (task->flags & PF_EXITING) return release_slot(task);
  struct task_record record = {.header.kind = RECORD_FOUND};
  read_clock(&record.header, index, slot, task, 0);
  describe_task(&record, task);
  emit_task(id, &record);
  __sync_fetch_and_or(&slot->attachments, 1U << id);
  request.enrolled++;
}

// Gives the registers and kernel stack of a waiting thread. The collector reads its user stack.
static __always_inline void snapshot(struct seq_file* output, struct task_struct* task) {
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  struct stack_record* record = scratch_of(SCRATCH_ITERATOR);
  if (!slot || !record || !slot->wanted) return;
  record->sequence = slot->sequence;
  COMPILER_BARRIER();
  record->state = slot->state;
  if (record->state == STATE_RUNNING || record->state == STATE_NEW) return;
  record->header.kind = RECORD_SNAPSHOT;
  read_clock(&record->header, index, slot, task, 0);
  record->wait_blocked_ns = record->header.blocked_ns - slot->blocked_ns;
  record->wait_queued_ns = record->header.time_ns - slot->since_ns - record->wait_blocked_ns;
  slot->thread_pointer = THREAD_POINTER(task);
  describe_user_stack(record, task);
  set_kernel_frames(record,
                    bpf_get_task_stack(task, record->kernel_stack, sizeof record->kernel_stack, 0));
  bpf_seq_write(output, record, sizeof *record);
}

SEC("iter/task")
int iterate(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  if (!task) return 0;
  if (request.mode == ITERATE_ENROL) {
    enrol(task);
  } else {
    snapshot(ctx->meta->seq, task);
  }
  return 0;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_TASKS_BPF_H_
