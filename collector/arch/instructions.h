#ifndef STEPSCOPE_COLLECTOR_ARCH_INSTRUCTIONS_H_
#define STEPSCOPE_COLLECTOR_ARCH_INSTRUCTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace stepscope {

// What an instruction does to its function's frame.
struct StackEffect {
  enum class Kind : uint8_t { kPlain, kPush, kPop, kSetFramePointer, kLeave, kUnknown };
  Kind kind = Kind::kPlain;
  int8_t reg = -1;  // What is pushed or popped, if it is one of kCalleeSaved.
  int32_t growth = 0;
};

struct Instruction {
  enum class Kind : uint8_t {
    kOther,
    kReturn,
    kCall,
    kJump,  // Conditional or not.
  };
  uint64_t address = 0;
  uint8_t size = 0;
  Kind kind = Kind::kOther;
  bool falls_through = true;
  bool is_padding = false;
  StackEffect stack;
  std::optional<uint64_t> target;  // Of a direct call or jump.
  std::optional<uint64_t> slot;    // The fixed address from which an indirect one loads its target.
};

// Decodes code from its first byte to its last. Gives nothing unless every byte decodes and every
// jump within it lands on an instruction: a probe in the middle of one would corrupt the target.
std::optional<std::vector<Instruction>> DecodeAll(std::span<const uint8_t> code, uint64_t address);

// The addresses in `code` whose bytes read as a direct call of `target`. They may be no
// instructions at all; DecodeAll tells.
std::vector<uint64_t> FindPossibleCalls(std::span<const uint8_t> code, uint64_t address,
                                        uint64_t target);
inline constexpr size_t kLongestCall = 8;

// How far into `code` a uprobe can go that stands for its first byte. The kernel refuses atomic
// and vector instructions, and some prefixes, and mishandles a 5-byte NOP. These leave the stack
// pointer alone, so the probe can follow them. Nothing if there is no such place within
// kFurthestProbe.
std::optional<size_t> FirstProbeable(std::span<const uint8_t> code);
inline constexpr size_t kFurthestProbe = 48;

// Whether the instruction at `code[at]` is in a loop that only waits for memory to change: one with
// a `pause`, or one that does nothing but load and compare.
bool IsInSpinLoop(std::span<const uint8_t> code, size_t at);
inline constexpr size_t kLongestSpin = 48;

// Whether `code` ends with bytes that read as a call, as the bytes before a return address do.
bool EndsWithCall(std::span<const uint8_t> code);
// Likewise for a call through a register or memory.
bool EndsWithIndirectCall(std::span<const uint8_t> code);

// Whether some bytes of `code` read as a conditional jump to an address from `start` up to `end`.
bool MayBranchInto(std::span<const uint8_t> code, uint64_t address, uint64_t start, uint64_t end);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ARCH_INSTRUCTIONS_H_
