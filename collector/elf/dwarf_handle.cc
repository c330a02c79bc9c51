#include "collector/elf/dwarf_handle.h"

#include <gelf.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace stepscope {
namespace {

// Stops at the first for which `visit` is true, and gives that.
Elf_Scn* FindSectionByName(Elf* elf, const std::function<bool(Elf_Scn*, const char*)>& visit) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    const char* name = gelf_getshdr(section, &header) == nullptr
                           ? nullptr
                           : elf_strptr(elf, names, header.sh_name);
    if (name != nullptr && visit(section, name)) return section;
  }
  return nullptr;
}

// libdw 0.188 reads on past a section whose last string has no end.
bool HasEndlessString(Elf_Scn* section, const char* name) {
  const absl::string_view plain = absl::StripSuffix(name, ".dwo");
  if (!absl::EndsWith(plain, "debug_str") && !absl::EndsWith(plain, "debug_line_str")) return false;
  const Elf_Data* data = elf_getdata(section, nullptr);
  return data != nullptr && data->d_buf != nullptr && data->d_size != 0 &&
         static_cast<const char*>(data->d_buf)[data->d_size - 1] != '\0';
}

}  // namespace

void DwarfDeleter::operator()(Dwarf* dwarf) const {
  Elf* elf = dwarf_getelf(dwarf);
  dwarf_end(dwarf);
  elf_end(elf);
}

bool IsUnreadDwarf(std::string_view name) {
  // An old libdw takes a file with a package's index for a program, and a new one would apply the
  // index a second time.
  if (name.ends_with("_index")) return true;
  return std::ranges::any_of(
      std::array{"debug_loc", "debug_mac", "debug_frame", "debug_aranges", "debug_pub",
                 "debug_gnu_pub", "debug_names"},
      [name](const char* part) { return absl::StrContains({name.data(), name.size()}, part); });
}

DwarfHandle BeginDwarf(Elf* elf) {
  if (elf == nullptr) return nullptr;
  // libdw unpacks every section that it knows by name. A package's units share their headers, so
  // the names are put back.
  std::vector<std::pair<Elf64_Shdr*, Elf64_Word>> hidden;
  FindSectionByName(elf, [&](Elf_Scn* section, const char* name) {
    if (Elf64_Shdr* header = elf64_getshdr(section); header != nullptr && IsUnreadDwarf(name))
      hidden.emplace_back(header, std::exchange(header->sh_name, 0));
    return false;
  });
  DwarfHandle dwarf(dwarf_begin_elf(elf, DWARF_C_READ, nullptr));
  for (const auto& [header, name] : hidden) header->sh_name = name;
  if (dwarf == nullptr) elf_end(elf);
  if (dwarf == nullptr || FindSectionByName(elf, HasEndlessString) != nullptr) return nullptr;
  // Left to itself, libdw would open whatever path a file names, with the profiler's rights.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): its mark for "sought and not found".
  dwarf_setalt(dwarf.get(), reinterpret_cast<Dwarf*>(-1));
  return dwarf;
}

Elf_Data* SectionData(Elf* elf, std::string_view name) {
  Elf_Data* data = elf_getdata(
      FindSectionByName(elf, [name](Elf_Scn*, const char* other) { return other == name; }),
      nullptr);
  return data == nullptr || data->d_buf == nullptr ? nullptr : data;
}

}  // namespace stepscope
