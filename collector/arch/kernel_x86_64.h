#ifndef STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_
#define STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The x86-64 side of the BPF programs.

// Words of struct pt_regs.
#define REGISTER_WORDS 21
#define GENERAL_REGISTERS 15  // They come first.
#define REGISTER_ARGUMENT 14
#define REGISTER_SYSCALL 15
#define REGISTER_PC 16
#define REGISTER_SP 19

#define SYSCALL_FUTEX 202
#define LONGEST_INSTRUCTION 16
// A function may keep data this far below its stack pointer.
#define RED_ZONE_BYTES 128
// At least the size of a thread's kernel stack.
#define KERNEL_STACK_BYTES 32768

#ifdef __bpf__
struct thread_struct {
  unsigned long fsbase;
} __attribute__((preserve_access_index));
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#endif

#endif  // STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_
