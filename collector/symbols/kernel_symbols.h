#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_SYMBOLS_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_SYMBOLS_H_

#include <cstdint>
#include <functional>
#include <istream>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace stepscope {

// Gives the function at an address of the running kernel, or an empty string.
using KernelNamer = std::function<std::string(uint64_t address)>;

// False where the host hides them from this process, and so wants no kernel code named.
bool KernelShowsAddresses();

// The kernel's whole list of functions, for where BPF cannot ask for one at a time. Immutable.
class KernelSymbols {
 public:
  // The running kernel's. All that use it at one time share one copy.
  static KernelNamer Running();
  // From the text of /proc/kallsyms, which is several times as large as what is kept of it.
  explicit KernelSymbols(std::istream&& kallsyms);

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
