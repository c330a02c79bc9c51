#ifndef STEPSCOPE_COLLECTOR_UNWIND_UNWINDER_H_
#define STEPSCOPE_COLLECTOR_UNWIND_UNWINDER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/recent_lookups.h"
#include "collector/arch/registers.h"
#include "collector/process/address_space.h"
#include "collector/unwind/fallback_rules.h"
#include "collector/unwind/libunwind_engine.h"
#include "model/stack.h"

namespace stepscope {

struct NativeFrame {
  const CodeRegion* region = nullptr;  // Null outside all known code.
  // In the process. For a caller it lies inside the call, one byte before the return address.
  uint64_t address = 0;
  uint64_t sp = 0;
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // Leaf first.
  StackEnd end = StackEnd::kRoot;
  StackDoubts doubts;
  bool in_signal_handler = false;
};

// Walks a copied stack. Rules come from libunwind once for each address of a module, and after
// that from a cache that all processes share. Used by one thread.
class Unwinder {
 public:
  struct Counts {
    uint64_t cached_steps = 0;
    uint64_t general_steps = 0;
    uint64_t rules_learned = 0;
  };

  // `in_syscall` says that the thread had entered the kernel by a system call.
  void Unwind(const AddressSpace& space, Registers registers, const StackCopy& stack,
              bool in_syscall, NativeStack* out);
  const Counts& counts() const { return counts_; }

 private:
  // Adds the frames from `registers` on.
  StackEnd Walk(const AddressSpace& space, Registers registers, const StackCopy& stack,
                bool in_syscall, NativeStack* out);
  // Adds callers for as long as they are in `region` and have simple rules that were used lately,
  // as nearly all have. It leaves whatever is unusual about a frame to Walk.
  void WalkQuickly(const CodeRegion& region, StackCopy stack, Registers& registers,
                   NativeStack* out);
  // Generated code has no unwind data and often no frame pointer. This looks up its stack for the
  // return address of an indirect call, and accepts one from which the tables lead to the root.
  // Then it has added all the callers.
  bool SearchForCaller(const AddressSpace& space, const Registers& registers,
                       const StackCopy& stack, uint64_t limit, NativeStack* out);
  // Valid until the next call.
  const UnwindRule& RuleAt(const CodeRegion* region, uint64_t address);
  UnwindRule FindRule(const Module& module, uint64_t address);
  int32_t FrameBytesAt(const CodeRegion& region, uint64_t address);

  LibunwindEngine engine_;
  FallbackRules fallback_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, int32_t> frame_bytes_;  // As `rules_`.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, UnwindRule> rules_;  // By module and address.
  RecentLookups<UnwindRule, 1024> recent_rules_;
  Counts counts_;
  int tries_left_ = 0;  // For the current stack.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_UNWIND_UNWINDER_H_
