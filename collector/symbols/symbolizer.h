#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_SYMBOLIZER_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_SYMBOLIZER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "collector/symbols/device_waits.h"
#include "collector/symbols/kernel_symbols.h"
#include "collector/symbols/raw_events.h"

namespace stepscope {

// Gives stacks their names, lines and inlined frames. Each distinct location is looked up once,
// until the caches fill and are emptied. Used by one thread.
class Symbolizer {
 public:
  // Which files have their debug information read. That of the C library, the C++ library and the
  // Python interpreter takes more memory than all the rest of a run, and longer than all else in a
  // short task.
  enum class Lines : uint8_t { kAll, kNotOfRuntimes, kNotOfSystem };

  // `spare_bytes` says how much more memory it may take. Debug information that would not fit is
  // left unread. Without `kernel_namer` it reads the kernel's whole list of symbols.
  Symbolizer(std::function<int64_t()> spare_bytes, Lines lines, KernelNamer kernel_namer = nullptr)
      : spare_bytes_(std::move(spare_bytes)), lines_(lines), kernel_(std::move(kernel_namer)) {}

  std::vector<Event> Name(RawEvents raw);
  // The function at an address, and then those inlined there. It is not cached.
  std::vector<FramePtr> NativeFramesAt(const Module& module, uint64_t address);

 private:
  struct Place {
    std::vector<FramePtr> frames;  // Outermost first.
    // It lies in the rest of a function whose beginning gcc has inlined into its callers.
    bool in_split_function = false;
  };

  struct SymbolName {
    std::string demangled;
    bool is_split_part = false;
  };

  StackPtr BuildStack(const RawEvents::StackOfEvent& pending, const RawEvents& raw);
  // A named frame is kept, so that its address cannot come to mean another.
  const Place& PlaceAt(const Location& location, const RawEvents& raw);
  bool SpinsAt(const Location& location, const RawEvents& raw);
  DebugInfo* DebugInfoOf(const Module& module);
  // Valid until the next call.
  const SymbolName& NameOf(const Module& module, const SymbolTable::Symbol& symbol);
  bool IsInSplitFunction(const Module& module, uint64_t address);
  Function FunctionAt(const Module& module, uint64_t address);
  FramePtr KernelFrameAt(uint64_t address);
  FunctionPtr Intern(Function function);
  void NoticeOnce(Notice notice);

  const std::function<int64_t()> spare_bytes_;
  const Lines lines_;
  KernelNamer kernel_;
  const bool may_name_kernel_ = KernelShowsAddresses();
  absl::flat_hash_map<uint64_t, bool> has_room_;  // For its debug information, by module.

  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Place> places_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, bool> spins_;  // Likewise by location.
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, SymbolName> symbol_names_;  // By its start.
  absl::flat_hash_map<uint64_t, FunctionPtr> functions_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<EhFrame>> bounds_;  // By module, during one call.
  bool has_overflowed_ = false;  // Locations may since be looked up more than once.
  absl::flat_hash_set<std::pair<Notice::Code, std::string>> noticed_;
  std::vector<Event> notices_;
  DeviceWaits device_waits_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_SYMBOLIZER_H_
