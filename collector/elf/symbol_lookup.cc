#include "collector/elf/symbol_lookup.h"

#include <cstring>
#include <vector>

namespace stepscope {

absl::flat_hash_map<std::string, Elf64_Sym> LookUpSymbols(const ElfFile& file,
                                                          absl::string_view section_name,
                                                          std::span<const absl::string_view> names,
                                                          uint64_t max_name_bytes) {
  const ElfFile::Section* section = file.FindSection(section_name);
  if (section == nullptr || section->header.sh_link >= file.sections().size()) return {};
  const Elf64_Shdr& strings = file.sections()[section->header.sh_link].header;
  if (strings.sh_size > max_name_bytes) return {};

  const std::vector<uint8_t> text = file.ReadOffset(strings.sh_offset, strings.sh_size);
  absl::flat_hash_map<uint64_t, absl::string_view> name_at;
  for (const absl::string_view name : names) {
    const std::string ended = std::string(name) + '\0';
    for (size_t at = 0; at < text.size(); ++at) {
      const void* found = memmem(&text[at], text.size() - at, ended.data(), ended.size());
      if (found == nullptr) break;
      at = static_cast<const uint8_t*>(found) - text.data();
      name_at[at] = name;
    }
  }
  if (name_at.empty()) return {};

  absl::flat_hash_map<std::string, Elf64_Sym> symbols;
  const std::vector<uint8_t> bytes =
      file.ReadOffset(section->header.sh_offset, section->header.sh_size);
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= bytes.size(); at += sizeof(Elf64_Sym)) {
    Elf64_Sym symbol;
    std::memcpy(&symbol, &bytes[at], sizeof symbol);
    const auto name = name_at.find(symbol.st_name);
    if (name != name_at.end() && symbol.st_shndx != SHN_UNDEF) symbols[name->second] = symbol;
  }
  return symbols;
}

}  // namespace stepscope
