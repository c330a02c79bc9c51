#ifndef STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_
#define STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// The x86-64 side of the BPF programs.

// Words of struct pt_regs.
#define REGISTER_WORDS 21
#define GENERAL_REGISTERS 15  // They come first.
#define REGISTER_RESULT 10
#define REGISTER_ARGUMENT 14
#define REGISTER_SECOND_ARGUMENT 13
#define REGISTER_THIRD_ARGUMENT 12
#define REGISTER_SYSCALL 15
#define REGISTER_PC 16
#define REGISTER_SP 19

// Bits of a page fault's error code.
#define FAULT_PAGE_PRESENT 1
#define FAULT_WRITE 2
#define FAULT_INSTRUCTION 16

#define SYSCALL_YIELD 24
#define SYSCALL_FUTEX 202
// poll and ppoll.
#define SYSCALL_POLLS(call) ((call) == 7 || (call) == 271)
// read, write, close; ioctl to writev; sendfile; connect to recvmsg; fcntl to ftruncate;
// getdents64; splice to sync_file_range; fallocate; accept4; preadv, pwritev; copy_file_range to
// pwritev2.
#define SYSCALL_WITHIN(call, first, last) ((call) - (first) <= (last) - (first))
#define SYSCALL_TAKES_DESCRIPTOR(call)                                                  \
  ((call) <= 1 || (call) == 3 || SYSCALL_WITHIN(call, 16, 20) || (call) == 40 ||        \
   SYSCALL_WITHIN(call, 42, 47) || SYSCALL_WITHIN(call, 72, 75) || (call) == 77 ||      \
   (call) == 217 || SYSCALL_WITHIN(call, 275, 277) || (call) == 285 || (call) == 288 || \
   SYSCALL_WITHIN(call, 295, 296) || SYSCALL_WITHIN(call, 326, 328))
// write, writev, sendto and sendmsg.
#define SYSCALL_SENDS(call) ((call) == 1 || (call) == 20 || (call) == 44 || (call) == 46)
#define LONGEST_INSTRUCTION 16
// Whether code, read as a word, begins with rep movs or rep stos, of bytes or of quadwords.
#define IS_STRING_MOVE(opcode) (((opcode) & 0xfe) == 0xa4 || ((opcode) & 0xfe) == 0xaa)
#define IS_BLOCK_COPY(code)                                   \
  (((code) & 0xffff) == 0x48f3 ? IS_STRING_MOVE((code) >> 16) \
                               : ((code) & 0xff) == 0xf3 && IS_STRING_MOVE((code) >> 8))
// A function may keep data this far below its stack pointer.
#define RED_ZONE_BYTES 128
// At least the size of a thread's kernel stack.
#define KERNEL_STACK_BYTES 32768

#ifdef __bpf__
struct thread_struct {
  unsigned long fsbase;
} __attribute__((preserve_access_index));
#define THREAD_POINTER(task) ((task)->thread.fsbase)
struct pt_regs {
  unsigned long orig_ax;
} __attribute__((preserve_access_index));
#define SYSCALL_OF(task) (((struct pt_regs*)bpf_task_pt_regs(task))->orig_ax)
#endif

#endif  // STEPSCOPE_COLLECTOR_ARCH_KERNEL_X86_64_H_
