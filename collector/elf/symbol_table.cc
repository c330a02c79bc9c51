#include "collector/elf/symbol_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "collector/elf/debug_file.h"

namespace stepscope {
namespace {

constexpr uint64_t kUsualName = 512;
constexpr uint64_t kLongestName = 4096;
constexpr int kMaxAliases = 32;
constexpr uint64_t kLargestFunction = (1 << 29) - 1;

void ForEachFunction(const ElfFile& file, const Elf64_Shdr& table, uint64_t string_bytes,
                     const auto& visit) {
  constexpr uint64_t kBytesAtOnce = 4096 * sizeof(Elf64_Sym);
  for (uint64_t done = 0; done < table.sh_size; done += kBytesAtOnce) {
    const std::vector<uint8_t> bytes =
        file.ReadOffset(table.sh_offset + done, std::min(kBytesAtOnce, table.sh_size - done));
    for (size_t at = 0; at + sizeof(Elf64_Sym) <= bytes.size(); at += sizeof(Elf64_Sym)) {
      Elf64_Sym symbol;
      std::memcpy(&symbol, &bytes[at], sizeof symbol);
      const int type = ELF64_ST_TYPE(symbol.st_info);
      // Assembly often leaves _start without a type.
      const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC ||
                               (type == STT_NOTYPE && symbol.st_value == file.entry());
      if (is_function && symbol.st_shndx != SHN_UNDEF && symbol.st_name != 0 &&
          symbol.st_name < string_bytes) {
        visit(symbol);
      }
    }
  }
}

}  // namespace

SymbolTable::SymbolTable(const ElfFile* file, const ElfFile* debug_file) {
  for (const Elf64_Phdr& segment : file->segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const auto bits = std::bit_width((segment.p_vaddr + segment.p_memsz) >> kBucketBits);
    bucket_shift_ = std::max(bucket_shift_, static_cast<int>(bits));
  }
  std::vector<Source> sources;
  std::unique_ptr<ElfFile> embedded;
  if (!AddSource(file, ".symtab", &sources) && !AddSource(debug_file, ".symtab", &sources)) {
    embedded = UnpackEmbeddedSymbols(*file);
    stripped_ = !AddSource(embedded.get(), ".symtab", &sources);
    // On the heap its names count against a run's budget, which the unpacked file would not.
    if (!stripped_)
      tables_.back() = {.size = tables_.back().size,
                        .kept = tables_.back().Read(0, tables_.back().size)};
    AddSource(file, ".dynsym", &sources);
  }
  Fill(sources);
}

std::vector<uint8_t> SymbolTable::Strings::Read(uint64_t from, uint64_t count) const {
  if (file != nullptr) return file->ReadOffset(offset + from, count);
  if (kept.size() != size) return {};
  return {kept.data() + from, kept.data() + from + count};
}

bool SymbolTable::AddSource(const ElfFile* file, absl::string_view section_name,
                            std::vector<Source>* sources) {
  const ElfFile::Section* section = file == nullptr ? nullptr : file->FindSection(section_name);
  if (section == nullptr || section->header.sh_link >= file->sections().size() ||
      section->header.sh_size > ElfFile::kMaxReadBytes) {
    return false;
  }
  const Elf64_Shdr& strings = file->sections()[section->header.sh_link].header;
  bool has_any = false;
  ForEachFunction(*file, section->header, strings.sh_size, [&](const Elf64_Sym& symbol) {
    ++buckets_[BucketOf(symbol.st_value)].end;
    has_any = true;
  });
  if (!has_any) return false;
  sources->push_back({file, section->header});
  tables_.push_back({file, strings.sh_offset, strings.sh_size});
  return true;
}

void SymbolTable::Fill(std::span<const Source> sources) {
  uint32_t count = 0;
  for (Bucket& bucket : buckets_) {
    bucket.begin = count;
    count += std::exchange(bucket.end, count);
  }
  symbols_.resize(count);
  for (uint32_t table = 0; table < sources.size(); ++table) {
    const auto add = [&](const Elf64_Sym& symbol) {
      const size_t index = BucketOf(symbol.st_value);
      uint32_t& end = buckets_[index].end;
      // The file may have been written to since its symbols were counted.
      if (end == (index + 1 < buckets_.size() ? buckets_[index + 1].begin : count)) return;
      symbols_[end++] = {.address = symbol.st_value,
                         .name_offset = symbol.st_name,
                         .size = static_cast<uint32_t>(std::min(symbol.st_size, kLargestFunction)),
                         .table = table,
                         .local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
                         .indirect = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC};
    };
    ForEachFunction(*sources[table].file, sources[table].symbols, tables_[table].size, add);
  }
}

size_t SymbolTable::BucketOf(uint64_t address) const {
  return std::min(address >> bucket_shift_, buckets_.size() - 1);
}

std::span<const SymbolTable::Symbol> SymbolTable::SymbolsIn(size_t bucket) const {
  Bucket& bounds = buckets_[bucket];
  const std::span symbols = std::span(symbols_).subspan(bounds.begin, bounds.end - bounds.begin);
  if (symbols.size() > 1)
    std::call_once(bounds.sorted, [&] { std::ranges::stable_sort(symbols, {}, &Symbol::address); });
  return symbols;
}

const SymbolTable::Symbol* SymbolTable::Before(uint64_t address) const {
  std::span<const Symbol> symbols;
  for (size_t bucket = BucketOf(address) + 1; symbols.empty() || symbols[0].address > address;) {
    if (bucket == 0) return nullptr;
    symbols = SymbolsIn(--bucket);
  }
  auto next = std::ranges::upper_bound(symbols, address, {}, &Symbol::address);
  const auto rank = [this](const Symbol& symbol) {
    const std::string name = NameOf(symbol);
    return std::tuple(symbol.size == 0, name.find_first_not_of('_'), symbol.local,
                      std::min(name.size(), name.find('@')));
  };
  const Symbol* best = &*--next;
  for (int i = 0; i < kMaxAliases && next != symbols.begin(); ++i) {
    if ((--next)->address != best->address) break;
    if (rank(*next) <= rank(*best)) best = &*next;
  }
  return best;
}

const SymbolTable::Symbol* SymbolTable::Covering(uint64_t address) const {
  const Symbol* symbol = Before(address);
  return symbol != nullptr && address - symbol->address < symbol->size ? symbol : nullptr;
}

std::span<const SymbolTable::Symbol> SymbolTable::At(uint64_t address) const {
  const auto [first, last] =
      std::ranges::equal_range(SymbolsIn(BucketOf(address)), address, {}, &Symbol::address);
  return {first, last};
}

std::string SymbolTable::NameOf(const Symbol& symbol) const {
  const Strings& strings = tables_[symbol.table];
  const auto read = [&](uint64_t count) {
    return strings.Read(symbol.name_offset, std::min(count, strings.size - symbol.name_offset));
  };
  std::vector<uint8_t> bytes = read(kUsualName);
  if (std::ranges::count(bytes, 0) == 0) bytes = read(kLongestName);
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

void SymbolTable::ForEach(
    const std::function<void(const Symbol&, absl::string_view name)>& visit) const {
  for (size_t table = 0; table < tables_.size(); ++table) {
    const Strings& strings = tables_[table];
    const std::vector<uint8_t> bytes = strings.Read(0, strings.size);
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      for (const Symbol& symbol : SymbolsIn(bucket)) {
        if (symbol.table != table || symbol.name_offset >= bytes.size()) continue;
        const auto* name = reinterpret_cast<const char*>(&bytes[symbol.name_offset]);
        visit(symbol,
              {name, strnlen(name, std::min(kLongestName, bytes.size() - symbol.name_offset))});
      }
    }
  }
}

}  // namespace stepscope
