#ifndef STEPSCOPE_COLLECTOR_UNWIND_LIBUNWIND_ENGINE_H_
#define STEPSCOPE_COLLECTOR_UNWIND_LIBUNWIND_ENGINE_H_

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "collector/arch/registers.h"
#include "collector/elf/module.h"

struct unw_addr_space;

namespace stepscope {

// A copy of part of a thread's stack.
struct StackCopy {
  uint64_t address = 0;
  std::span<const uint8_t> bytes;
  bool whole = false;  // It reaches the top of the stack.

  bool Read(uint64_t at, uint64_t* word) const {
    if (bytes.size() < sizeof *word || at - address > bytes.size() - sizeof *word) return false;
    std::memcpy(word, &bytes[at - address], sizeof *word);
    return true;
  }
};

// A saved frame pointer and a return address.
inline constexpr uint64_t kFrameRecordBytes = 16;

// How to get from one instruction's frame to its caller's.
struct UnwindRule {
  bool operator==(const UnwindRule&) const = default;

  enum class Kind : uint8_t {
    kSimple,  // The caller's stack pointer is `base` plus `offset`, with the return address below.
    kRoot,    // There is no caller.
    kRealigned,  // As kSimple, but the caller's stack pointer is stored at `base` plus `offset`.
    kGeneral,    // Only libunwind can do it, as for a signal frame.
    kFromCode,   // As kSimple, but read off the function's instructions, and so to be checked.
    kNone,       // The module has no usable unwind data here.
  };
  Kind kind = Kind::kNone;
  bool signal_frame = false;  // The caller was interrupted, so its address is no return address.
  uint8_t base = 0;
  // One bit for each of `saved` that counts from `base` plus kFrameRecordBytes instead.
  uint8_t saved_by_base = 0;
  int32_t offset = 0;
  // Where each of kCalleeSaved is kept, from the caller's stack pointer; 0 if it is unchanged.
  std::array<int16_t, kCalleeSaved.size()> saved{};
};

inline constexpr UnwindRule kByFramePointer{
    .kind = UnwindRule::Kind::kSimple, .base = kFramePointer, .offset = 16, .saved = {0, -16}};
static_assert(kCalleeSaved[1] == kFramePointer);

// libunwind's remote API, over modules on disk and a copied stack. Used by one thread.
class LibunwindEngine {
 public:
  enum class Result : uint8_t { kStepped, kRoot, kFailed };

  LibunwindEngine();
  LibunwindEngine(const LibunwindEngine&) = delete;
  LibunwindEngine& operator=(const LibunwindEngine&) = delete;
  ~LibunwindEngine();

  // Finds the rule at an address by watching libunwind step from made-up registers. Each register,
  // and each word that it reads, has a value that shows where it came from:
  //
  //   given rsp = R7, it reads R7+56 as word W0 and ends with rsp = R7+64 and rip = W0
  //   so the rule is: base rsp, offset 64
  //
  // libunwind thus stays the only interpreter of unwind data, and the cache cannot disagree with
  // it.
  UnwindRule Learn(const Module& module, uint64_t address);

  // Replaces `registers` by the caller's. `address` is the frame's, in the module.
  Result Step(const Module& module, uint64_t bias, uint64_t address, const StackCopy& stack,
              Registers* registers);

 private:
  unw_addr_space* space_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_UNWIND_LIBUNWIND_ENGINE_H_
