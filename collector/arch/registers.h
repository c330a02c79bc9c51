#ifndef STEPSCOPE_COLLECTOR_ARCH_REGISTERS_H_
#define STEPSCOPE_COLLECTOR_ARCH_REGISTERS_H_

#include <elf.h>

#include <array>
#include <cstdint>

namespace stepscope {

inline constexpr uint16_t kElfMachine = EM_X86_64;

// Registers by their DWARF numbers, which libunwind uses too.
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;
inline constexpr int kProgramCounter = 16;
inline constexpr int kRegisterCount = 17;
using Registers = std::array<uint64_t, kRegisterCount>;

// rbx, rbp and r12 to r15.
inline constexpr std::array<int, 6> kCalleeSaved = {3, kFramePointer, 12, 13, 14, 15};

// A call pushes its return address, so that it lies this far below the caller's stack pointer.
inline constexpr uint64_t kReturnAddressSize = 8;
// A probe's trap leaves the program counter this far past the probed instruction.
inline constexpr uint64_t kBreakpointSize = 1;

// The general registers, sp and pc among perf's, and their words in the kernel's struct pt_regs.
inline constexpr uint64_t kPerfRegisterMask = 0xff01ff;
inline constexpr std::array<int, kRegisterCount> kWordsOfPerfRegisters = {
    10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0};
inline constexpr std::array<int, 6> kWordsOfSyscallArguments = {14, 13, 12, 7, 9, 8};
// Where a thread's id is kept, from its thread pointer.
inline constexpr uint64_t kTidInGlibcThread = 0x2d0;
inline constexpr uint64_t kTidInMuslThread = 0x30;

// From the words of the kernel's struct pt_regs.
template <typename Word>
Registers FromKernelRegisters(const Word* saved) {
  constexpr std::array<int, kRegisterCount> kWordOf = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                       8,  7,  6,  3, 2,  1,  0, 16};
  Registers registers;
  for (int i = 0; i < kRegisterCount; ++i) registers[i] = saved[kWordOf[i]];
  return registers;
}

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ARCH_REGISTERS_H_
