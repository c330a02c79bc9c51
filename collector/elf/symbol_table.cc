#include "collector/elf/symbol_table.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "collector/elf/debug_file.h"

namespace stepscope {
namespace {

constexpr uint64_t kLongestName = 4096;
constexpr int kMaxAliases = 32;
constexpr uint64_t kLargestFunction = (1 << 29) - 1;

void ForEachFunction(const ElfFile& file, const Elf64_Shdr& table, uint64_t string_bytes,
                     absl::FunctionRef<void(const Elf64_Sym&)> visit) {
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
  if (!Load(file, ".symtab") && !Load(debug_file, ".symtab")) {
    const std::unique_ptr<ElfFile> embedded = UnpackEmbeddedSymbols(*file);
    stripped_ = !Load(embedded.get(), ".symtab");
    // On the heap its names count against a run's budget, which the unpacked file would not.
    if (!stripped_)
      tables_.back() = {.size = tables_.back().size,
                        .kept = tables_.back().Read(0, tables_.back().size)};
    Load(file, ".dynsym");
  }
  std::ranges::stable_sort(symbols_, {}, &Symbol::address);
}

std::vector<uint8_t> SymbolTable::Strings::Read(uint64_t from, uint64_t count) const {
  if (file != nullptr) return file->ReadOffset(offset + from, count);
  if (kept.size() != size) return {};
  return {kept.data() + from, kept.data() + from + count};
}

bool SymbolTable::Load(const ElfFile* file, absl::string_view section_name) {
  const ElfFile::Section* section = file == nullptr ? nullptr : file->FindSection(section_name);
  if (section == nullptr || section->header.sh_link >= file->sections().size() ||
      section->header.sh_size > ElfFile::kMaxReadBytes) {
    return false;
  }
  const Elf64_Shdr& strings = file->sections()[section->header.sh_link].header;
  // Reading twice costs less than the pages of a growing vector.
  size_t count = 0;
  ForEachFunction(*file, section->header, strings.sh_size, [&](const Elf64_Sym&) { ++count; });
  if (count == 0) return false;
  symbols_.reserve(symbols_.size() + count);
  ForEachFunction(*file, section->header, strings.sh_size, [this](const Elf64_Sym& symbol) {
    symbols_.push_back({.address = symbol.st_value,
                        .name_offset = symbol.st_name,
                        .size = static_cast<uint32_t>(std::min(symbol.st_size, kLargestFunction)),
                        .table = static_cast<uint32_t>(tables_.size()),
                        .local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
                        .indirect = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC});
  });
  tables_.push_back({file, strings.sh_offset, strings.sh_size});
  return true;
}

const SymbolTable::Symbol* SymbolTable::Before(uint64_t address) const {
  auto next = std::ranges::upper_bound(symbols_, address, {}, &Symbol::address);
  if (next == symbols_.begin()) return nullptr;
  const auto rank = [this](const Symbol& symbol) {
    const std::string name = NameOf(symbol);
    return std::tuple(symbol.size == 0, name.find_first_not_of('_'), symbol.local,
                      std::min(name.size(), name.find('@')));
  };
  const Symbol* best = &*--next;
  for (int i = 0; i < kMaxAliases && next != symbols_.begin(); ++i) {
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
  const auto [first, last] = std::ranges::equal_range(symbols_, address, {}, &Symbol::address);
  return {first, last};
}

std::string SymbolTable::NameOf(const Symbol& symbol) const {
  const Strings& strings = tables_[symbol.table];
  const std::vector<uint8_t> bytes =
      strings.Read(symbol.name_offset, std::min(kLongestName, strings.size - symbol.name_offset));
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

void SymbolTable::ForEach(
    const std::function<void(const Symbol&, absl::string_view name)>& visit) const {
  for (size_t table = 0; table < tables_.size(); ++table) {
    const Strings& strings = tables_[table];
    const std::vector<uint8_t> bytes = strings.Read(0, strings.size);
    for (const Symbol& symbol : symbols_) {
      if (symbol.table != table || symbol.name_offset >= bytes.size()) continue;
      const auto* name = reinterpret_cast<const char*>(&bytes[symbol.name_offset]);
      visit(symbol,
            {name, strnlen(name, std::min(kLongestName, bytes.size() - symbol.name_offset))});
    }
  }
}

}  // namespace stepscope
