#ifndef STEPSCOPE_COLLECTOR_ELF_SYMBOL_TABLE_H_
#define STEPSCOPE_COLLECTOR_ELF_SYMBOL_TABLE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "collector/elf/elf_file.h"

namespace stepscope {

// The function symbols of a file. Names stay in the file until they are asked for. Thread-safe.
class SymbolTable {
 public:
  struct Symbol {
    uint64_t address = 0;
    uint32_t name_offset = 0;
    // PyTorch has half a million symbols, so these share a word.
    uint32_t size : 29 = 0;  // Zero for some written in assembly.
    uint32_t table : 1 = 0;
    bool local : 1 = false;
    bool indirect : 1 = false;  // An IFUNC: code that picks the function, and not the function.
  };

  // `debug_file` may be null. Both files must outlive the table.
  SymbolTable(const ElfFile* file, const ElfFile* debug_file);

  // The last symbol at or before `address`, whether or not its size covers it. Of aliases, the
  // one that callers would write.
  const Symbol* Before(uint64_t address) const;
  // Like Before, if the symbol's size covers `address`.
  const Symbol* Covering(uint64_t address) const;
  // All that begin at `address`.
  std::span<const Symbol> At(uint64_t address) const;
  std::string NameOf(const Symbol& symbol) const;
  void ForEach(const std::function<void(const Symbol&, absl::string_view name)>& visit) const;
  // Whether there are only exported symbols.
  bool stripped() const { return stripped_; }

 private:
  struct Strings {
    std::vector<uint8_t> Read(uint64_t from, uint64_t count) const;

    const ElfFile* file = nullptr;  // Null if they are kept.
    uint64_t offset = 0;
    uint64_t size = 0;
    std::vector<uint8_t> kept;
  };

  struct Source {
    const ElfFile* file;
    Elf64_Shdr symbols;
  };
  // The symbols of one stretch of addresses. A profile touches few, so each is sorted on first use.
  struct Bucket {
    uint32_t begin = 0;
    uint32_t end = 0;
    std::once_flag sorted;
  };
  static constexpr size_t kBucketBits = 9;

  // Counts a section's symbols by bucket, in `end`. Returns whether there are any.
  bool AddSource(const ElfFile* file, absl::string_view section_name, std::vector<Source>* sources);
  void Fill(std::span<const Source> sources);
  size_t BucketOf(uint64_t address) const;
  // By address.
  std::span<const Symbol> SymbolsIn(size_t bucket) const;

  std::vector<Strings> tables_;  // At most two: embedded symbols, and the exported ones.
  int bucket_shift_ = 0;
  mutable std::array<Bucket, 1 << kBucketBits> buckets_;
  mutable std::vector<Symbol> symbols_;  // By bucket.
  bool stripped_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_SYMBOL_TABLE_H_
