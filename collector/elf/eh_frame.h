#ifndef STEPSCOPE_COLLECTOR_ELF_EH_FRAME_H_
#define STEPSCOPE_COLLECTOR_ELF_EH_FRAME_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// Finds the .eh_frame entry (FDE) that covers an address. libunwind interprets the entry; the range
// also gives the bounds of functions that have no symbol. Used by one thread.
class EhFrame {
 public:
  struct Entry {
    uint64_t address = 0;  // Of the entry itself.
    uint64_t start = 0;
    uint64_t end = 0;
    bool signal_frame = false;
  };

  explicit EhFrame(const ElfFile* file) : file_(file), reader_(file) {}

  std::optional<Entry> Find(uint64_t code_address);
  // The entry that follows another in the section, wherever its code is.
  std::optional<Entry> After(const Entry& entry);
  CachedReader& reader() { return reader_; }

 private:
  struct Row {
    uint64_t start;
    uint64_t entry;
  };

  // Uses the search table of .eh_frame_hdr, or builds one where there is none (static glibc).
  void Index();
  std::optional<Row> RowAt(uint64_t index);
  // Remembers the row. The first probes of every search are the same, and far apart in the file.
  std::optional<Row> PivotAt(uint64_t index);
  std::optional<Entry> Parse(uint64_t address);

  const ElfFile* file_;
  CachedReader reader_;
  bool indexed_ = false;
  uint64_t header_ = 0;
  uint64_t table_ = 0;
  uint64_t row_count_ = 0;
  std::vector<Row> built_rows_;
  absl::flat_hash_map<uint64_t, std::optional<Row>> pivots_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_EH_FRAME_H_
