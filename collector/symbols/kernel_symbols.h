#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_SYMBOLS_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_SYMBOLS_H_

#include <cstdint>
#include <istream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace stepscope {

// The kernel's function names. Immutable.
class KernelSymbols {
 public:
  // The running kernel's. All that use it at one time share one copy.
  static std::shared_ptr<const KernelSymbols> Running();
  // From the text of /proc/kallsyms, which is several times as large as what is kept of it.
  explicit KernelSymbols(std::istream&& kallsyms);

  // Whether the list was unreadable, or showed zeros in place of addresses.
  bool hidden() const { return symbols_.empty(); }
  // Empty if no symbol is near.
  absl::string_view NameAt(uint64_t address) const;

 private:
  struct Symbol {
    uint64_t address;
    uint32_t name_offset;
    uint32_t name_size;
  };
  std::vector<Symbol> symbols_;  // By address.
  std::string names_;
};

// Whether a kernel function is part of the profiler's own way of taking a stack.
bool IsTracingFunction(absl::string_view name);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_SYMBOLS_H_
