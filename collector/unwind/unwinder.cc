#include "collector/unwind/unwinder.h"

#include <algorithm>

#include "base/one_off_work.h"
#include "collector/arch/instructions.h"

namespace stepscope {
namespace {

// About 9 MB. A full cache is emptied, and the addresses still in use are learned again.
constexpr size_t kMaxRules = 200'000;

// How much of a generated function's frame is searched, and how many guesses one stack may take.
constexpr uint64_t kSearchedBytes = 32 << 10;
constexpr int kMaxTries = 128;

constexpr size_t kPrefetchedBytes = 12 << 10;
constexpr size_t kCacheLineBytes = 64;

constexpr UnwindRule kNoRule;
constexpr UnwindRule kJustCalled{
    .kind = UnwindRule::Kind::kSimple, .base = kStackPointer, .offset = kReturnAddressSize};

inline void RestoreSaved(const UnwindRule& rule, const StackCopy& stack, uint64_t sp,
                         Registers& registers) {
#pragma GCC unroll 6
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    if (rule.saved[i] != 0) stack.Read(sp + rule.saved[i], &registers[kCalleeSaved[i]]);
  }
}

// Leaves `registers` as they were if the return address is outside the copy.
inline bool Apply(const UnwindRule& rule, const StackCopy& stack, Registers& registers) {
  const uint64_t sp = registers[rule.base] + rule.offset;
  if (!stack.Read(sp - kReturnAddressSize, &registers[kProgramCounter])) return false;
  RestoreSaved(rule, stack, sp, registers);
  registers[kStackPointer] = sp;
  return true;
}

bool ApplyRealigned(const UnwindRule& rule, const StackCopy& stack, Registers& registers) {
  const uint64_t base = registers[rule.base];
  uint64_t sp = 0;
  if (!stack.Read(base + rule.offset, &sp) ||
      !stack.Read(sp - kReturnAddressSize, &registers[kProgramCounter])) {
    return false;
  }
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    const uint64_t origin = (rule.saved_by_base >> i & 1) != 0 ? base + kFrameRecordBytes : sp;
    if (rule.saved[i] != 0) stack.Read(origin + rule.saved[i], &registers[kCalleeSaved[i]]);
  }
  registers[kStackPointer] = sp;
  return true;
}

bool Follows(bool (*is_call)(std::span<const uint8_t>), const CodeRegion& region,
             uint64_t return_address) {
  uint8_t before[kLongestCall];
  return !region.IsGenerated() &&
         region.module->eh_frame().reader().Read(return_address - region.bias - sizeof before,
                                                 before, sizeof before) &&
         is_call(std::span(before));
}

bool FollowsCall(const AddressSpace& space, uint64_t return_address) {
  const CodeRegion* region = space.Find(return_address);
  return region != nullptr &&
         (region->IsGenerated() || Follows(EndsWithCall, *region, return_address));
}

// What the frame pointer may have been in the caller that returns through `slot`: as it is now, or
// among the registers that a prologue pushes.
std::vector<uint64_t> PossibleFramePointers(const Registers& registers, const StackCopy& stack,
                                            uint64_t slot) {
  std::vector<uint64_t> values = {registers[kFramePointer]};
  for (uint64_t i = 1; i <= kCalleeSaved.size() && slot - 8 * i >= registers[kStackPointer]; ++i) {
    uint64_t word = 0;
    if (stack.Read(slot - 8 * i, &word) && word - slot < stack.bytes.size()) values.push_back(word);
  }
  // A value that is further up the stack can be an outer frame's, and would skip those between.
  std::ranges::sort(values, {}, [slot](uint64_t value) { return value - slot; });
  return values;
}

// Applies a rule that no table vouches for, if it leads up the stack to a real return address.
bool Try(const UnwindRule& guess, const AddressSpace& space, const StackCopy& stack,
         Registers& registers) {
  Registers caller = registers;
  if (!Apply(guess, stack, caller) || caller[kStackPointer] <= registers[kStackPointer] ||
      !FollowsCall(space, caller[kProgramCounter])) {
    return false;
  }
  registers = caller;
  return true;
}

}  // namespace

inline const UnwindRule& Unwinder::RuleAt(const CodeRegion* region, uint64_t address) {
  if (region == nullptr || region->IsGenerated()) return kNoRule;
  const Module& module = *region->module;
  address -= region->bias;
  return recent_rules_.Get(module.id(), address, [&] { return FindRule(module, address); });
}

UnwindRule Unwinder::FindRule(const Module& module, uint64_t address) {
  const std::pair key(module.id(), address);
  if (const auto found = rules_.find(key); found != rules_.end()) return found->second;
  if (rules_.size() >= kMaxRules) rules_.clear();
  // Once the cache has overflowed, the same rules are learned again and again.
  const OneOffWork one_off(++counts_.rules_learned <= kMaxRules);
  UnwindRule rule = engine_.Learn(module, address);
  if (rule.kind == UnwindRule::Kind::kNone) rule = fallback_.RuleAt(module, address);
  return rules_[key] = rule;
}

int32_t Unwinder::FrameBytesAt(const CodeRegion& region, uint64_t address) {
  if (frame_bytes_.size() >= kMaxRules) frame_bytes_.clear();
  const auto [bytes, is_new] =
      frame_bytes_.try_emplace({region.module->id(), address - region.bias});
  if (is_new) bytes->second = FrameBytesFromCode(*region.module, address - region.bias);
  return bytes->second;
}

void Unwinder::Unwind(const AddressSpace& space, Registers registers, const StackCopy& stack,
                      bool in_syscall, NativeStack* out) {
  // Another CPU wrote the copy, and each frame's place depends on the one before.
  for (size_t at = 0; at < std::min(stack.bytes.size(), kPrefetchedBytes); at += kCacheLineBytes)
    __builtin_prefetch(&stack.bytes[at]);
  out->frames.clear();
  out->doubts = {};
  out->in_signal_handler = false;
  tries_left_ = kMaxTries;
  out->end = Walk(space, registers, stack, in_syscall, out);
}

bool Unwinder::SearchForCaller(const AddressSpace& space, const Registers& registers,
                               const StackCopy& stack, uint64_t limit, NativeStack* out) {
  const size_t known_frames = out->frames.size();
  const StackDoubts doubts = out->doubts;
  Registers caller = registers;
  for (uint64_t slot = registers[kStackPointer];
       slot < limit && stack.Read(slot, &caller[kProgramCounter]); slot += kReturnAddressSize) {
    const CodeRegion* region = space.Find(caller[kProgramCounter]);
    if (region == nullptr || !Follows(EndsWithIndirectCall, *region, caller[kProgramCounter]))
      continue;
    caller[kStackPointer] = slot + kReturnAddressSize;
    for (const uint64_t frame_pointer : PossibleFramePointers(registers, stack, slot)) {
      if (--tries_left_ < 0) return false;
      caller[kFramePointer] = frame_pointer;
      if (Walk(space, caller, stack, /*in_syscall=*/false, out) == StackEnd::kRoot) {
        return out->doubts.searched_for_caller = true;
      }
      out->frames.resize(known_frames);
      out->doubts = doubts;
    }
  }
  return false;
}

// Each step waits for the one before, so what it needs of that one stays out of memory.
void Unwinder::WalkQuickly(const CodeRegion& region, const StackCopy stack, Registers& registers,
                           NativeStack* out) {
  const uint64_t module = region.module->id();
  const uint64_t bias = region.bias;
  const size_t known_frames = out->frames.size();
  uint64_t pc = registers[kProgramCounter];
  uint64_t sp = registers[kStackPointer];
  for (size_t depth = known_frames; depth < kMaxStackDepth && region.Contains(pc - 1); ++depth) {
    const UnwindRule* rule = recent_rules_.Peek(module, pc - 1 - bias);
    if (rule == nullptr || rule->kind != UnwindRule::Kind::kSimple || rule->signal_frame) break;
    uint64_t caller_sp = sp + rule->offset;
    if (rule->base != kStackPointer) [[unlikely]] {
      if (rule->base == kProgramCounter) break;
      caller_sp = registers[rule->base] + rule->offset;
    }
    uint64_t caller_pc = 0;
    if (caller_sp <= sp || !stack.Read(caller_sp - kReturnAddressSize, &caller_pc)) break;
    RestoreSaved(*rule, stack, caller_sp, registers);
    out->frames.emplace_back(&region, pc - 1, sp);
    pc = caller_pc;
    sp = caller_sp;
  }
  registers[kProgramCounter] = pc;
  registers[kStackPointer] = sp;
  counts_.cached_steps += out->frames.size() - known_frames;
}

StackEnd Unwinder::Walk(const AddressSpace& space, Registers registers, const StackCopy& stack,
                        bool in_syscall, NativeStack* out) {
  const StackEnd unreadable = stack.whole ? StackEnd::kBadFrame : StackEnd::kCopyTooShort;
  const CodeRegion* region = nullptr;
  bool is_return_address = !out->frames.empty();
  while (out->frames.size() < kMaxStackDepth) {
    const uint64_t address = registers[kProgramCounter] - static_cast<uint64_t>(is_return_address);
    const uint64_t sp = registers[kStackPointer];
    if (region == nullptr || !region->Contains(address)) region = space.Find(address);
    if (region == nullptr && is_return_address) {
      return registers[kProgramCounter] == 0 ? unreadable : StackEnd::kBadFrame;
    }
    out->frames.emplace_back(region, address, sp);

    const UnwindRule& rule = RuleAt(region, address);
    const bool signal_frame = rule.signal_frame;
    out->in_signal_handler |= signal_frame;
    switch (rule.kind) {
      case UnwindRule::Kind::kRoot:
        return StackEnd::kRoot;
      case UnwindRule::Kind::kSimple:
        ++counts_.cached_steps;
        // /proc does not give a waiting thread's frame pointer, and its callees may not have saved
        // it.
        if (rule.base == kFramePointer && registers[kFramePointer] == 0) {
          const int32_t bytes = FrameBytesAt(*region, address);
          if (bytes == 0) return StackEnd::kBadFrame;
          registers[kFramePointer] = sp + bytes - rule.offset;
        }
        if (!Apply(rule, stack, registers)) return unreadable;
        break;
      case UnwindRule::Kind::kRealigned:
        ++counts_.cached_steps;
        if (!ApplyRealigned(rule, stack, registers)) return unreadable;
        break;
      case UnwindRule::Kind::kGeneral:
        ++counts_.general_steps;
        if (engine_.Step(*region->module, region->bias, address - region->bias, stack,
                         &registers) != LibunwindEngine::Result::kStepped) {
          return unreadable;
        }
        break;
      case UnwindRule::Kind::kFromCode:
        if (Try(rule, space, stack, registers)) break;
        [[fallthrough]];
      case UnwindRule::Kind::kNone:
        // glibc leaves the system call in clone without unwind data.
        if (in_syscall && out->frames.size() == 1 && Try(kJustCalled, space, stack, registers))
          break;
        Registers caller = registers;
        const bool has_frame_pointer = Try(kByFramePointer, space, stack, caller);
        // The frame pointer may be a caller's. One that leads to more generated code is its own.
        const uint64_t limit =
            has_frame_pointer ? caller[kStackPointer] - kReturnAddressSize : sp + kSearchedBytes;
        if (region != nullptr && region->IsGenerated() &&
            !(has_frame_pointer && space.Find(caller[kProgramCounter])->IsGenerated()) &&
            SearchForCaller(space, registers, stack, limit, out)) {
          return StackEnd::kRoot;
        }
        if (!has_frame_pointer) return StackEnd::kNoUnwindInfo;
        registers = caller;
        out->doubts.used_frame_pointers = true;
        break;
    }
    // vfork keeps its return address in a register, so a leaf may leave the stack pointer as it is.
    if (!signal_frame && registers[kStackPointer] < sp + (is_return_address ? 1 : 0)) {
      return StackEnd::kBadFrame;
    }
    is_return_address = !signal_frame;
    if (is_return_address && rule.kind == UnwindRule::Kind::kSimple)
      WalkQuickly(*region, stack, registers, out);
  }
  return StackEnd::kTooDeep;
}

}  // namespace stepscope
