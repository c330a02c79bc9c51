// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The BPF object: CPU samples and step boundaries here, the rest in the headers.

#include "collector/bpf/marks.bpf.h"
#include "collector/bpf/memory.bpf.h"
#include "collector/bpf/tasks.bpf.h"
#include "collector/bpf/waits.bpf.h"

#define LONGEST_SWITCH_NS 200000

// Return addresses that the collector has been woken for, mixed with their probe's tag.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u64);
  __type(value, __u8);
} seen_callers SEC(".maps");

__attribute__((noinline)) int emit_sample(__u32 id, __u32 sampler) {
  if (attachment_at(id)->sampler != sampler) return 0;
  emit_stack(id, SCRATCH_SAMPLE);
  return 1;
}

static __always_inline int is_in_copy(struct stack_record* record) {
  __u32 code = 0;
  if (record->kernel_frames > 0) {
    bpf_probe_read_kernel(&code, sizeof code, (void*)record->kernel_stack[0]);
  } else {
    bpf_probe_read_user(&code, sizeof code, (void*)record->registers[REGISTER_PC]);
  }
  return IS_BLOCK_COPY(code);
}

#define GAUGE_TURNS 24

// A turn is long because a short loop's speed differs by a third with where the kernel has put it.
__attribute__((noinline)) int turn_gauge(__u64 turns) {
  for (int turn = 0; turn < GAUGE_TURNS && turn < turns; ++turn)
    asm volatile(".rept 170\n r1 = %0\n r2 = %0\n r3 = %0\n .endr"
                 :
                 : "r"(turns)
                 : "r1", "r2", "r3");
  return turns;
}

// Times a fixed number of instructions, which take about half a microsecond. Moves depend on
// nothing, so only the core's width and clock limit them: a busy sibling thread doubles the time.
__attribute__((noinline)) int time_gauge(void) {
  turn_gauge(3);  // Fills the caches.
  __u64 start = bpf_ktime_get_ns();
  turn_gauge(GAUGE_TURNS);
  return bpf_ktime_get_ns() - start;
}

// Runs on every CPU's sampling event. Returning 0 keeps perf from writing a sample of its own.
SEC("perf_event")
int on_sample(void* ctx) {
  struct task_struct* task = bpf_get_current_task_btf();
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  struct stack_record* record = scratch_of(SCRATCH_SAMPLE);
  if (!slot || !record || (slot->sequence & 1)) return 0;
  __u32 mask = slot->attachments;
  // A hardware event can arrive in the middle of a switch, or before the wait has been sent.
  int is_switching = slot->state != STATE_RUNNING || (has_sched_exit && slot->wait_due);
  if (!mask || (is_switching && bpf_ktime_get_ns() - slot->since_ns < LONGEST_SWITCH_NS)) return 0;
  // After a skipped switch, on_switched_in is about to send the wait.
  if (has_sched_exit && slot->state != STATE_RUNNING && ran_since_switch(task) < LONGEST_SWITCH_NS)
    return 0;
  slot->wait_due = 0;
  record->header.kind = RECORD_SAMPLE;
  read_clock(&record->header, index, slot, task, 1);
  slot->stolen_ns = stolen_since_switch(slot, task, record->header.time_ns);
  record->gauge_ns = (__u32)time_gauge();
  describe_own_stacks(ctx, record, SCRATCH_SAMPLE, slot, task);
  if (slot->python_runtime && record->flags && is_in_copy(record)) record->flags |= STACK_IN_COPY;
  __u32 sampler = bpf_get_attach_cookie(ctx);
  __u32 sampled = 0;
  FOR_EACH_ATTACHMENT(id, mask) sampled |= emit_sample(id, sampler) << id;
  if (sampled == mask) slot->running_stack_ns = record->header.time_ns;
  return 0;
}

// Runs on a debug register's hit. The kernel never runs one perf event's program within another's,
// so the samples' scratch is free. Inherited events lose their cookie, but not their `config`. From
// Linux 6.10 a hit counts against the event's limit only if the program returns 1.
SEC("perf_event")
int on_watch(struct bpf_perf_event_data_kern* ctx) {
  __u64 cookie = BPF_CORE_READ(ctx, event, attr.config);
  __u32 id = cookie & COOKIE_ATTACHMENT;
  struct task_struct* task = bpf_get_current_task_btf();
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  struct python_walk* walk = python_scratch_of(SCRATCH_SAMPLE);
  int is_limited = (cookie & COOKIE_LIMITED) != 0;
  if (!slot || !walk || !((slot->attachments >> id) & 1)) return is_limited;
  __u64* registers = BPF_CORE_READ(ctx, regs);
  if (cookie >> COOKIE_TAG_SHIFT != WATCH_PYTHON) {
    report_memory_hit(cookie, registers, index, slot, task);
    return is_limited;
  }
  struct python_record* record = &walk->record;
  record->header.kind = RECORD_WATCH;
  read_clock(&record->header, index, slot, task, 1);
  record->watched_address = BPF_CORE_READ(ctx, data, addr);
  record->event_id = BPF_CORE_READ(ctx, event, id);
  bpf_probe_read_kernel(&record->pc, sizeof record->pc, registers + REGISTER_PC);
  slot->thread_pointer = THREAD_POINTER(task);
  read_python(slot, SCRATCH_SAMPLE, 0);
  read_exception(slot, walk);
  record->new_frame = cookie & COOKIE_FIRST_INSTRUCTION ? find_new_frame(slot, walk, registers) : 0;
  if (record->pc == record->watched_address) read_argument(slot, walk, registers);
  read_counters(walk, id);
  // A new place at which tasks switch may need a watchpoint before its step is over.
  int is_news = record->pc == record->watched_address && !is_limited && has_new_shape(walk, id);
  emit_small(id, &record->header, python_record_bytes(walk), is_news);
  return is_limited;
}

static __always_inline int report_probe(__u64* registers) {
  __u64 cookie = bpf_get_attach_cookie(registers);
  __u32 id = cookie & COOKIE_ATTACHMENT;
  struct task_struct* task = bpf_get_current_task_btf();
  __u32 index = index_of(task);
  struct thread_slot* slot = slot_at(index);
  if (!slot || !((slot->attachments >> id) & 1)) return 0;
  struct probe_record record = {
      .header.kind = RECORD_PROBE,
      .tag = cookie >> COOKIE_TAG_SHIFT,
      .pc = registers[REGISTER_PC],
      .sp = registers[REGISTER_SP],
  };
  read_clock(&record.header, index, slot, task, 1);
  slot->thread_pointer = THREAD_POINTER(task);
  bpf_probe_read_user(&record.stack_word, sizeof record.stack_word, (void*)record.sp);
  int urgent = 0;
  if (cookie & COOKIE_WAKE_ON_NEW_CALLER) {
    __u64 key = record.stack_word ^ (cookie * 0x9e3779b97f4a7c15ULL);
    __u8 seen = 1;
    urgent = !bpf_map_lookup_elem(&seen_callers, &key);
    if (urgent) bpf_map_update_elem(&seen_callers, &key, &seen, BPF_ANY);
  }
  emit_small(id, &record.header, sizeof record, urgent);
  return 0;
}

// The kernel wants one program for perf uprobes and another for uprobe_multi links.
SEC("uprobe")
int on_probe(__u64* registers) { return report_probe(registers); }

SEC("uprobe")
int on_multi_probe(__u64* registers) { return report_probe(registers); }

// The collector runs this for each new kernel address. A run meets a few thousand, whereas
// /proc/kallsyms would format over a hundred thousand.
SEC("syscall")
int name_address(struct name_request* request) {
  static const char format[] = "%ps";
  struct name_request reply = {.address = request->address};
  bpf_snprintf(reply.name, sizeof reply.name, format, &reply.address, sizeof reply.address);
  *request = reply;
  return 0;
}

// The helpers that read memory need a licence that the kernel counts as GPL-compatible.
char LICENSE[] SEC("license") = "GPL";
