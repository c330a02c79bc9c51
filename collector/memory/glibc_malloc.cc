#include "collector/memory/glibc_malloc.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/types/span.h"
#include "base/file.h"
#include "base/one_off_work.h"
#include "base/text.h"
#include "collector/arch/instructions.h"
#include "collector/bpf/records.h"

namespace stepscope {
namespace {

constexpr uint64_t kLongestAllocatorBytes = 16 << 10;

constexpr uint64_t kLargestCachedBlock = 1040;

// A link is the next free block's address, or null, mixed with its own. The next one is in the same
// heap as a rule, and an ordinary pointer is not, once it has been unscrambled.
bool IsLinkOfACache(uint64_t word, uint64_t address) {
  const uint64_t next = word ^ address >> 12;
  return next == 0 || (next % 16 == 0 && (next ^ address) >> 32 == 0);
}

// From 2.34 on, the file has the library's own name.
const CodeRegion* GlibcIn(const AddressSpace& space) {
  const auto found = std::ranges::find_if(space.regions(), [](const CodeRegion& region) {
    if (region.IsGenerated()) return false;
    const absl::string_view file = BaseName(region.module->path());
    return file == "libc.so.6" || absl::StartsWith(file, "libc-2.");
  });
  return found == space.regions().end() ? nullptr : &*found;
}

class SiteSearch {
 public:
  explicit SiteSearch(const CodeRegion& region) : module_(*region.module), bias_(region.bias) {}

  // Takes in the functions that it jumps to, and if `with_callees`, those that it calls.
  void Add(uint64_t start, bool with_callees) {
    const std::optional<EhFrame::Entry> entry = module_.eh_frame().Find(start);
    if (!entry || entry->start != start || entry->end - start > kLongestAllocatorBytes ||
        !visited_.insert(start).second) {
      return;
    }
    const std::vector<uint8_t> code = module_.file()->ReadAddress(start, entry->end - start);
    for (const Instruction& one : DecodeAll(code, start).value_or(std::vector<Instruction>())) {
      // posix_memalign returns a status, and has its block from its callee.
      if (one.kind == Instruction::Kind::kReturn && !with_callees)
        AddSite(one, Watchpoint::MemoryEvent::kBlockInResult);
      if (!one.target || (one.kind == Instruction::Kind::kCall && !with_callees)) continue;
      if (module_.file()->LinkageTableAt(*one.target) == nullptr) {
        Add(*one.target, /*with_callees=*/false);
      } else if (one.kind == Instruction::Kind::kJump) {
        AddSite(one, Watchpoint::MemoryEvent::kBlockInArgument);
      }
    }
  }

  std::vector<Watchpoint> Take() && { return std::move(sites_); }

 private:
  void AddSite(const Instruction& instruction, Watchpoint::MemoryEvent event) {
    sites_.push_back({.address = instruction.address + bias_,
                      .executes = true,
                      .limited = true,
                      .memory_event = event});
  }

  const Module& module_;
  const uint64_t bias_;
  std::set<uint64_t> visited_;
  std::vector<Watchpoint> sites_;
};

}  // namespace

std::vector<Watchpoint> AllocationSitesIn(const AddressSpace& space) {
  const CodeRegion* glibc = GlibcIn(space);
  if (glibc == nullptr) return {};
  const OneOffWork one_off;
  SiteSearch search(*glibc);
  glibc->module->symbols().ForEach([&](const SymbolTable::Symbol& symbol, absl::string_view name) {
    if (IsOneOf(name, {"malloc", "calloc", "realloc", "posix_memalign"}))
      search.Add(symbol.address, /*with_callees=*/name == "posix_memalign");
  });
  return std::move(search).Take();
}

uint64_t SmallestTraceableBlockIn(const AddressSpace& space) {
  const CodeRegion* glibc = GlibcIn(space);
  return glibc != nullptr && glibc->module->path().ends_with("/libc.so.6")
             ? 0
             : kLargestCachedBlock + 1;
}

bool IsStillAllocated(Memory& memory, LiveBlock& block) {
  // The header, and then enough to get past an object's reference count.
  std::array<uint64_t, 13> words{};
  const uint64_t header = block.address - sizeof words[0];
  if (!memory.Read(header, words.data(), sizeof words) ||
      (words[0] & ~uint64_t{CHUNK_FLAGS}) != block.size) {
    return false;
  }
  if ((words[0] & CHUNK_MAPPED) == 0 &&
      (memory.Word(header + block.size) & CHUNK_PREVIOUS_IN_USE) == 0) {
    return false;
  }
  if (block.size <= kLargestCachedBlock && IsLinkOfACache(words[1], block.address)) return false;
  const size_t end = std::min(words.size(), block.size / sizeof words[0]);
  const uint64_t content =
      absl::HashOf(absl::MakeSpan(words).first(end).last(std::min<size_t>(end - 1, 4)));
  const bool has_changed = std::exchange(block.content, content) != content && block.age_ns() > 0;
  return !has_changed || ++block.content_changes <= 1;
}

}  // namespace stepscope
