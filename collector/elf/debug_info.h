#ifndef STEPSCOPE_COLLECTOR_ELF_DEBUG_INFO_H_
#define STEPSCOPE_COLLECTOR_ELF_DEBUG_INFO_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "collector/elf/elf_file.h"
#include "collector/elf/split_dwarf.h"

namespace stepscope {

// Source files, lines and inlined calls, from DWARF. Thread-safe.
class DebugInfo {
 public:
  // libdw holds whole sections in memory. A file with more than this gets symbols only.
  static constexpr uint64_t kMaxBytes = uint64_t{256} << 20;

  struct SourceFrame {
    std::string name;  // Mangled, where the compiler recorded that.
    std::string file;  // Where the function is declared.
    uint32_t declared_line = 0;
    uint32_t line = 0;
  };

  // The memory that a file's debug sections would take; zero if it has none.
  static uint64_t BytesIn(const ElfFile& file);
  // Null if they are absent or unreadable. `shared` is the file that dwz has made, or null. Both
  // must outlive the result.
  static std::unique_ptr<DebugInfo> Open(const ElfFile& file, const ElfFile* shared,
                                         SplitDwarf split);

  // The function at `address`, then those inlined into it there, outermost first.
  std::vector<SourceFrame> FramesAt(uint64_t address);
  // The addresses at which statements of a line begin, ascending. `file` is the end of a path.
  std::vector<uint64_t> AddressesOfLine(absl::string_view file, int line);
  // The function that one with this unqualified name has been inlined into, or else "".
  std::string FindInlinedCall(absl::string_view name);

 private:
  // Code, and the offset of the DWARF entry that describes it.
  struct Range {
    uint64_t start;
    uint64_t end;
    uint64_t entry;
  };

  struct Unit {
    // Takes the offset of an entry in `functions`.
    bool Find(uint64_t offset, Dwarf_Die* entry) const;
    Dwarf_Die* skeleton() { return split == nullptr ? nullptr : &root; }

    Dwarf_Die root{};
    SplitUnit* split = nullptr;
    std::vector<Range> functions;
  };

  DebugInfo(DwarfHandle dwarf, DwarfHandle shared, SplitDwarf split);
  // Valid until the next call.
  Unit& UnitAt(uint64_t offset);

  std::mutex mutex_;  // Guards all below; libdw fills caches as it reads.
  const DwarfHandle shared_;
  const DwarfHandle dwarf_;
  SplitDwarf split_;
  std::vector<uint64_t> units_;
  std::vector<Range> unit_ranges_;
  absl::flat_hash_map<uint64_t, Unit> read_units_;
};

// Whether `path` is `end` or ends in "/" and `end`.
bool PathEndsWith(absl::string_view path, absl::string_view end);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_DEBUG_INFO_H_
