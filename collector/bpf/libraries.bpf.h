#ifndef STEPSCOPE_COLLECTOR_BPF_LIBRARIES_BPF_H_
#define STEPSCOPE_COLLECTOR_BPF_LIBRARIES_BPF_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Wakes the collector when a Python process has loaded a library. A script can start its tasks 5 ms
// after it imports asyncio, and their probe must be set by then.
//
// Perf's mapping records come from the whole host, which is too many to wake for. But a library's
// first instruction always faults.

#include "collector/bpf/output.bpf.h"
#include "collector/bpf/threads.bpf.h"

__attribute__((noinline)) int emit_new_library(__u32 id) {
  struct record_header record = {.kind = RECORD_NEW_LIBRARY, .time_ns = bpf_ktime_get_ns()};
  emit_small(id, &record, sizeof record, 1);
  return 0;
}

// For a fault on an instruction.
static __always_inline int report_new_library(void) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct thread_slot* slot = slot_at(index_of(task));
  if (!slot) return 0;
  __u64 before = slot->code_pages;
  slot->code_pages = BPF_CORE_READ(task, mm, exec_vm);
  if (!slot->python_runtime || slot->code_pages <= before) return 0;
  __u32 mask = slot->attachments;
  FOR_EACH_ATTACHMENT(id, mask) emit_new_library(id);
  return 0;
}

#endif  // STEPSCOPE_COLLECTOR_BPF_LIBRARIES_BPF_H_
