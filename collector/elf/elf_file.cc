#include "collector/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "base/clock.h"
#include "collector/arch/registers.h"

namespace stepscope {
namespace {

constexpr size_t kMaxHeaders = 4096;
// libelf reads all of a table of section names, or of a note.
constexpr uint64_t kMaxLibelfBytes = 1 << 20;

// libelf allocates for each header as it opens a file. Only object files have the extended counts.
bool HasFewHeaders(int fd) {
  Elf64_Ehdr header{};
  return ReadAt(fd, 0, &header, sizeof header) && header.e_phnum <= kMaxHeaders &&
         header.e_shnum <= kMaxHeaders && (header.e_shnum != 0 || header.e_shoff == 0);
}

int64_t ModifiedNs(const struct stat& status) {
  return status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
}

}  // namespace

std::unique_ptr<ElfFile> ElfFile::Open(UniqueFd fd) {
  static const bool usable = elf_version(EV_CURRENT) != EV_NONE;
  struct stat status{};
  if (!usable || fstat(fd.get(), &status) != 0 || !HasFewHeaders(fd.get())) return nullptr;
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(fd.get(), ELF_C_READ, nullptr),
                                                     elf_end);
  GElf_Ehdr header;
  if (elf == nullptr || gelf_getehdr(elf.get(), &header) == nullptr ||
      header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kElfMachine) {
    return nullptr;
  }
  std::unique_ptr<ElfFile> file(new ElfFile());
  file->size_ = status.st_size;
  file->modified_ns_ = ModifiedNs(status);
  file->entry_ = header.e_entry;

  GElf_Phdr segment;
  while (gelf_getphdr(elf.get(), static_cast<int>(file->segments_.size()), &segment) != nullptr) {
    file->segments_.push_back(segment);
  }
  size_t names = 0;
  elf_getshdrstrndx(elf.get(), &names);
  GElf_Shdr section;
  const bool has_names = gelf_getshdr(elf_getscn(elf.get(), names), &section) != nullptr &&
                         section.sh_size <= kMaxLibelfBytes &&
                         (section.sh_flags & SHF_COMPRESSED) == 0;
  while (gelf_getshdr(elf_getscn(elf.get(), file->sections_.size()), &section) != nullptr) {
    const char* name = has_names ? elf_strptr(elf.get(), names, section.sh_name) : nullptr;
    file->sections_.push_back(
        {name == nullptr ? "" : std::string(name, strnlen(name, 64)), section});
  }
  uint64_t note_bytes = 0;
  for (const Section& one : file->sections_)
    note_bytes += one.header.sh_type == SHT_NOTE ? std::min(one.header.sh_size, kMaxReadBytes) : 0;
  for (const Elf64_Phdr& one : file->segments_)
    note_bytes += one.p_type == PT_NOTE ? std::min(one.p_filesz, kMaxReadBytes) : 0;
  const void* id = nullptr;
  if (const ssize_t length =
          note_bytes > kMaxLibelfBytes ? 0 : dwelf_elf_gnu_build_id(elf.get(), &id);
      length > 1 && length <= 64) {
    file->build_id_ =
        absl::BytesToHexString({static_cast<const char*>(id), static_cast<size_t>(length)});
  }
  file->fd_ = std::move(fd);
  return file;
}

bool ElfFile::Changed() const {
  struct stat status{};
  return fstat(fd_.get(), &status) != 0 || ModifiedNs(status) != modified_ns_ ||
         static_cast<uint64_t>(status.st_size) != size_;
}

const ElfFile::Section* ElfFile::FindSection(absl::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name && section.header.sh_type != SHT_NOBITS) return &section;
  }
  return nullptr;
}

const ElfFile::Section* ElfFile::LinkageTableAt(uint64_t address) const {
  const auto found = std::ranges::find_if(sections_, [&](const Section& section) {
    return (section.name.starts_with(".plt") || section.name == ".iplt") &&
           address - section.header.sh_addr < section.header.sh_size;
  });
  return found == sections_.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfFile::FindSegment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

std::optional<uint64_t> ElfFile::OffsetOf(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
      return address - segment.p_vaddr + segment.p_offset;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> ElfFile::CodeAddressOf(uint64_t file_offset, uint64_t start,
                                               uint64_t size) const {
  // lld packs segments, so a page can hold the end of one and the start of the next, at different
  // distances from their addresses. A mapping is of the one whose address it has, or else whose
  // size, or else of the last.
  const uint64_t page = getpagesize();
  std::optional<uint64_t> best;
  std::pair<bool, bool> best_fit;
  for (const Elf64_Phdr& segment : segments_) {
    const uint64_t end = segment.p_offset + segment.p_filesz;
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        file_offset < segment.p_offset / page * page || file_offset >= end) {
      continue;
    }
    const uint64_t address = file_offset - segment.p_offset + segment.p_vaddr;
    const std::pair fit(address == start, file_offset + size - end < page);
    if (fit < best_fit) continue;
    best = address;
    best_fit = fit;
  }
  return best;
}

std::vector<uint8_t> ElfFile::ReadOffset(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > std::min(size_ - offset, kMaxReadBytes)) return {};
  std::vector<uint8_t> bytes(size);
  if (!ReadAt(fd_.get(), offset, bytes.data(), size)) return {};
  return bytes;
}

std::vector<uint8_t> ElfFile::ReadAddress(uint64_t address, uint64_t size) const {
  const std::optional<uint64_t> offset = OffsetOf(address);
  return offset ? ReadOffset(*offset, size) : std::vector<uint8_t>();
}

bool CachedReader::Read(uint64_t address, void* out, size_t size) {
  const std::optional<uint64_t> start = file_->OffsetOf(address);
  if (!start || *start >= file_->size()) return false;
  blocks_.resize(kBlocks);
  for (size_t done = 0; done < size;) {
    const uint64_t number = (*start + done) / kBlockBytes;
    const size_t within = (*start + done) % kBlockBytes;
    Block& block = blocks_[number % kBlocks];
    if (block.number != number) {
      block = {};
      if (pread(file_->fd(), block.bytes, kBlockBytes, static_cast<off_t>(number * kBlockBytes)) <=
          0) {
        return false;
      }
      block.number = number;
    }
    const size_t count = std::min(size - done, kBlockBytes - within);
    std::memcpy(static_cast<uint8_t*>(out) + done, block.bytes + within, count);
    done += count;
  }
  return true;
}

}  // namespace stepscope
