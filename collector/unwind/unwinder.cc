#include "collector/unwind/unwinder.h"

#include "collector/arch/instructions.h"

namespace stepscope {
namespace {

// About 9 MB. A full cache is emptied, and the addresses still in use are learned again.
constexpr size_t kMaxRules = 200'000;
// The dynamic loader's first instructions have no unwind data, and no caller.
constexpr uint64_t kEntryCodeBytes = 80;

constexpr UnwindRule kJustCalled{
    .kind = UnwindRule::Kind::kSimple, .base = kStackPointer, .offset = kReturnAddressSize};
constexpr UnwindRule kByFramePointer{
    .kind = UnwindRule::Kind::kSimple, .base = kFramePointer, .offset = 16, .saved = {0, -16}};
static_assert(kCalleeSaved[1] == kFramePointer);

// Leaves `registers` as they were if the return address is outside the copy.
bool Apply(const UnwindRule& rule, const StackCopy& stack, Registers& registers) {
  const uint64_t sp = registers[rule.base] + rule.offset;
  if (!stack.Read(sp - kReturnAddressSize, &registers[kProgramCounter])) return false;
  for (size_t i = 0; i < kCalleeSaved.size(); ++i) {
    if (rule.saved[i] != 0) stack.Read(sp + rule.saved[i], &registers[kCalleeSaved[i]]);
  }
  registers[kStackPointer] = sp;
  return true;
}

bool FollowsCall(const AddressSpace& space, uint64_t return_address) {
  const CodeRegion* region = space.Find(return_address);
  if (region == nullptr) return false;
  if (region->module == nullptr || region->module->file() == nullptr) return true;
  uint8_t before[kLongestCall];
  return region->module->eh_frame().reader().Read(return_address - region->bias - sizeof before,
                                                  before, sizeof before) &&
         EndsWithCall(before);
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

UnwindRule Unwinder::RuleAt(const CodeRegion* region, uint64_t address) {
  if (region == nullptr || region->module == nullptr || region->module->file() == nullptr)
    return {};
  const Module& module = *region->module;
  const std::pair key(module.id(), address - region->bias);
  if (const auto found = rules_.find(key); found != rules_.end()) return found->second;
  if (rules_.size() >= kMaxRules) rules_.clear();
  ++counts_.rules_learned;
  UnwindRule rule = engine_.Learn(module, key.second);
  if (rule.kind == UnwindRule::Kind::kNone && module.file()->entry() != 0 &&
      key.second - module.file()->entry() < kEntryCodeBytes &&
      module.file()->FindSection(".init_array") == nullptr) {
    rule.kind = UnwindRule::Kind::kRoot;
  }
  return rules_[key] = rule;
}

void Unwinder::Unwind(const AddressSpace& space, Registers registers, const StackCopy& stack,
                      bool in_syscall, NativeStack* out) {
  out->frames.clear();
  out->used_frame_pointers = out->in_signal_handler = false;
  const auto stop = [out](StackEnd end) { out->end = end; };
  const StackEnd unreadable = stack.whole ? StackEnd::kBadFrame : StackEnd::kCopyTooShort;
  const CodeRegion* region = nullptr;
  bool is_return_address = false;
  while (out->frames.size() < kMaxStackDepth) {
    const uint64_t address = registers[kProgramCounter] - static_cast<uint64_t>(is_return_address);
    const uint64_t sp = registers[kStackPointer];
    if (region == nullptr || !region->Contains(address)) region = space.Find(address);
    if (region == nullptr && is_return_address) {
      return stop(registers[kProgramCounter] == 0 ? unreadable : StackEnd::kBadFrame);
    }
    out->frames.push_back({region, address, sp});

    const UnwindRule rule = RuleAt(region, address);
    out->in_signal_handler |= rule.signal_frame;
    switch (rule.kind) {
      case UnwindRule::Kind::kRoot:
        return stop(StackEnd::kRoot);
      case UnwindRule::Kind::kSimple:
        ++counts_.cached_steps;
        if (!Apply(rule, stack, registers)) return stop(unreadable);
        break;
      case UnwindRule::Kind::kGeneral:
        ++counts_.general_steps;
        if (engine_.Step(*region->module, region->bias, address - region->bias, stack,
                         &registers) != LibunwindEngine::Result::kStepped) {
          return stop(unreadable);
        }
        break;
      case UnwindRule::Kind::kNone:
        // glibc leaves the system call in clone without unwind data.
        if (in_syscall && out->frames.size() == 1 && Try(kJustCalled, space, stack, registers))
          break;
        if (!Try(kByFramePointer, space, stack, registers)) return stop(StackEnd::kNoUnwindInfo);
        out->used_frame_pointers = true;
        break;
    }
    // vfork keeps its return address in a register, so a leaf may leave the stack pointer as it is.
    if (!rule.signal_frame && registers[kStackPointer] < sp + (is_return_address ? 1 : 0)) {
      return stop(StackEnd::kBadFrame);
    }
    is_return_address = !rule.signal_frame;
  }
  stop(StackEnd::kTooDeep);
}

}  // namespace stepscope
