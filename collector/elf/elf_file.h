#ifndef STEPSCOPE_COLLECTOR_ELF_ELF_FILE_H_
#define STEPSCOPE_COLLECTOR_ELF_ELF_FILE_H_

#include <elf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/file.h"

namespace stepscope {

// An ELF file's headers, and its bytes on demand. They are read, never mapped: a mapped file that
// its owner truncates would kill the profiler. "Address" means as linked. Thread-safe.
class ElfFile {
 public:
  struct Section {
    std::string name;
    Elf64_Shdr header;
  };

  // A sparse file can claim any size for nothing. The largest real symbol tables have half of this.
  static constexpr uint64_t kMaxReadBytes = 256 << 20;

  // Null unless it is an ELF file for this machine.
  static std::unique_ptr<ElfFile> Open(UniqueFd fd);

  int fd() const { return fd_.get(); }
  uint64_t size() const { return size_; }
  uint64_t entry() const { return entry_; }
  // In hexadecimal; empty if it has none.
  const std::string& build_id() const { return build_id_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }
  const std::vector<Section>& sections() const { return sections_; }
  // Whether the file has been written to since it was opened.
  bool Changed() const;

  // Only sections that have contents in this file.
  const Section* FindSection(absl::string_view name) const;
  // The table of stubs for calls into other files that holds the address, if any does.
  const Section* LinkageTableAt(uint64_t address) const;
  const Elf64_Phdr* FindSegment(uint32_t type) const;
  std::optional<uint64_t> OffsetOf(uint64_t address) const;
  // The address of the code that a mapping begins with. `start` is its own, in the process.
  std::optional<uint64_t> CodeAddressOf(uint64_t file_offset, uint64_t start, uint64_t size) const;

  // These give nothing unless the whole range is in the file.
  std::vector<uint8_t> ReadOffset(uint64_t offset, uint64_t size) const;
  std::vector<uint8_t> ReadAddress(uint64_t address, uint64_t size) const;

 private:
  ElfFile() = default;

  UniqueFd fd_;
  uint64_t size_ = 0;
  int64_t modified_ns_ = 0;
  uint64_t entry_ = 0;
  std::string build_id_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Section> sections_;
};

// Small reads of a file by address, through a few cached blocks. Unwind tables run to tens of
// megabytes, of which a profile touches little. Used by one thread.
class CachedReader {
 public:
  explicit CachedReader(const ElfFile* file) : file_(file) {}

  bool Read(uint64_t address, void* out, size_t size);

 private:
  static constexpr size_t kBlockBytes = 1024;
  static constexpr size_t kBlocks = 32;
  struct Block {
    uint64_t number = UINT64_MAX;
    uint8_t bytes[kBlockBytes];
  };

  const ElfFile* file_;
  std::vector<Block> blocks_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_ELF_FILE_H_
