#include "collector/symbols/kernel_symbols.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <memory>
#include <mutex>

#include "absl/strings/match.h"

namespace stepscope {
namespace {

constexpr char kSymbolList[] = "/proc/kallsyms";
// No function is this long; such an address is in code that was loaded later.
constexpr uint64_t kLongestFunction = 256 << 10;

}  // namespace

// Hidden addresses read as zeros. So do the first few on some kernels that hide nothing.
bool KernelShowsAddresses() {
  std::ifstream symbols(kSymbolList);
  std::string line;
  for (int i = 0; i < 100 && std::getline(symbols, line); ++i) {
    if (line.find_first_not_of('0') < line.find(' ')) return true;
  }
  return false;
}

KernelNamer KernelSymbols::Running() {
  static std::mutex mutex;
  static auto* const shared = new std::weak_ptr<const KernelSymbols>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<const KernelSymbols> symbols = shared->lock();
  if (symbols == nullptr) {
    *shared = symbols = std::make_shared<KernelSymbols>(std::ifstream(kSymbolList));
  }
  return [symbols](uint64_t address) { return std::string(symbols->NameAt(address)); };
}

KernelSymbols::KernelSymbols(std::istream&& kallsyms) {
  for (std::string text; std::getline(kallsyms, text);) {
    absl::string_view line = text;
    uint64_t address = 0;
    line.remove_prefix(std::from_chars(line.begin(), line.end(), address, 16).ptr - line.begin());
    if (address == 0 || line.size() < 4 || !absl::StrContains("tTwW", line[1])) continue;
    line.remove_prefix(3);
    const absl::string_view name = line.substr(0, line.find_first_of("\t."));
    if (absl::StartsWith(name, "__pfx_")) continue;
    symbols_.push_back(
        {address, static_cast<uint32_t>(names_.size()), static_cast<uint32_t>(name.size())});
    names_.append(name.data(), name.size());
  }
  std::ranges::stable_sort(symbols_, {}, &Symbol::address);
}

absl::string_view KernelSymbols::NameAt(uint64_t address) const {
  const auto next = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  if (next == symbols_.begin() || address - next[-1].address > kLongestFunction) return {};
  return absl::string_view(names_).substr(next[-1].name_offset, next[-1].name_size);
}

bool IsTracingFunction(absl::string_view name) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"bpf_prog_", "bpf_trace_run", "__bpf_trace_",
                                         "__traceiter_", "bpf_get_stack", "__bpf_get_stack",
                                         "trace_sched_"},
      [&](const char* prefix) { return absl::StartsWith(name, prefix); });
}

}  // namespace stepscope
