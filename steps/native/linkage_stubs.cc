#include "steps/native/linkage_stubs.h"

#include <cstring>
#include <set>

#include "collector/arch/instructions.h"

namespace stepscope {
namespace {

constexpr uint64_t kLargestTable = 16 << 20;

template <typename Entry>
std::vector<Entry> TableIn(const ElfFile& file, absl::string_view name) {
  const ElfFile::Section* section = file.FindSection(name);
  if (section == nullptr || section->header.sh_size > kLargestTable) return {};
  const std::vector<uint8_t> bytes =
      file.ReadOffset(section->header.sh_offset, section->header.sh_size);
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  if (!entries.empty()) std::memcpy(entries.data(), bytes.data(), entries.size() * sizeof(Entry));
  return entries;
}

// Where the loader stores the function's address.
std::set<uint64_t> SlotsFor(const ElfFile& file, absl::string_view function) {
  const std::vector<Elf64_Sym> symbols = TableIn<Elf64_Sym>(file, ".dynsym");
  std::vector<char> names = TableIn<char>(file, ".dynstr");
  names.push_back('\0');
  std::set<uint64_t> slots;
  for (const char* table : {".rela.plt", ".rela.dyn"}) {
    for (const Elf64_Rela& relocation : TableIn<Elf64_Rela>(file, table)) {
      const uint64_t symbol = ELF64_R_SYM(relocation.r_info);
      if (symbol < symbols.size() && symbols[symbol].st_name < names.size() &&
          function == &names[symbols[symbol].st_name])
        slots.insert(relocation.r_offset);
    }
  }
  return slots;
}

}  // namespace

std::vector<uint64_t> StubsFor(const ElfFile& file, absl::string_view function) {
  const std::set<uint64_t> slots = SlotsFor(file, function);
  std::vector<uint64_t> stubs;
  for (const char* table : {".plt", ".plt.sec", ".plt.got"}) {
    const ElfFile::Section* section = file.FindSection(table);
    if (slots.empty() || section == nullptr) continue;
    for (const Instruction& jump : DecodeAll(TableIn<uint8_t>(file, table), section->header.sh_addr)
                                       .value_or(std::vector<Instruction>())) {
      if (jump.kind == Instruction::Kind::kJump && jump.slot && slots.contains(*jump.slot))
        stubs.push_back(jump.address);
    }
  }
  return stubs;
}

}  // namespace stepscope
