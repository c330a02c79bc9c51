#ifndef STEPSCOPE_COLLECTOR_BPF_KERNEL_TYPES_H_
#define STEPSCOPE_COLLECTOR_BPF_KERNEL_TYPES_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The kernel fields that the programs read. libbpf finds their offsets in the running kernel.

#include <linux/bpf.h>
// These must follow linux/bpf.h.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "collector/bpf/records.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define BINPRM_FLAGS_ENFORCE_NONDUMP 0x1
#define PAGE_BYTES 4096

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
  int nr;
};
struct pid {
  unsigned int level;
  struct upid numbers[1];
};
struct rq {
  __u64 clock;
  __u64 clock_task;
};
struct cfs_rq {
  struct rq* rq;
};
struct sched_entity {
  __u64 sum_exec_runtime;
  __u64 prev_sum_exec_runtime;
  struct cfs_rq* cfs_rq;
};
struct percpu_counter {
  __s64 count;
};
struct mm_struct {
  unsigned long start_stack;
  unsigned long exec_vm;
  struct percpu_counter rss_stat[4];
};
// Before Linux 6.2.
struct mm_rss_stat {
  struct {
    __s64 counter;
  } count[4];
};
struct mm_struct___shared {
  struct mm_rss_stat rss_stat;
};
struct qstr {
  const unsigned char* name;
};
struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
};
struct path {
  struct dentry* dentry;
};
struct inode {
  unsigned short i_mode;
  unsigned long i_ino;
};
struct file {
  struct path f_path;
  struct inode* f_inode;
};
struct fdtable {
  unsigned int max_fds;
  struct file** fd;
};
struct files_struct {
  struct fdtable* fdt;
};
struct uprobe_task {
  unsigned long vaddr;
  unsigned long xol_vaddr;
  void* active_uprobe;
};
struct signal_struct {
  struct mm_struct* oom_mm;
};
struct task_struct {
  unsigned int __state;
  void* stack;
  unsigned int flags;
  int on_cpu;
  struct sched_entity se;
  struct mm_struct* mm;
  int exit_code;
  unsigned in_execve : 1;
  unsigned in_iowait : 1;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  unsigned long min_flt;
  unsigned long maj_flt;
  char comm[16];
  struct files_struct* files;
  struct signal_struct* signal;
  struct uprobe_task* utask;
  void* bpf_storage;
  struct thread_struct thread;
};
struct linux_binprm {
  unsigned secureexec : 1;
  unsigned interp_flags;
};
struct perf_event_attr {
  __u64 config;
};
struct perf_event {
  struct perf_event_attr attr;
  __u64 id;
};
struct perf_sample_data {
  __u64 addr;
};
// What a perf event's program really has as its context.
struct bpf_perf_event_data_kern {
  __u64* regs;
  struct perf_sample_data* data;
  struct perf_event* event;
};
struct seq_file;
struct bpf_iter_meta {
  struct seq_file* seq;
};
struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
};
#pragma clang attribute pop

#define COMPILER_BARRIER() asm volatile("" ::: "memory")

#endif  // STEPSCOPE_COLLECTOR_BPF_KERNEL_TYPES_H_
