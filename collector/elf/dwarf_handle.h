#ifndef STEPSCOPE_COLLECTOR_ELF_DWARF_HANDLE_H_
#define STEPSCOPE_COLLECTOR_ELF_DWARF_HANDLE_H_

#include <elfutils/libdw.h>

#include <memory>
#include <string_view>

namespace stepscope {

struct DwarfDeleter {
  void operator()(Dwarf* dwarf) const;
};
using DwarfHandle = std::unique_ptr<Dwarf, DwarfDeleter>;

// Whether BeginDwarf leaves out the section of this name. Frames and lines do not need it.
bool IsUnreadDwarf(std::string_view name);

// Takes `elf`, which may be null. Gives null unless it has DWARF that is safe to read.
DwarfHandle BeginDwarf(Elf* elf);

// Null if there is no such section. Only after BeginDwarf is a compressed one unpacked.
Elf_Data* SectionData(Elf* elf, std::string_view name);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_ELF_DWARF_HANDLE_H_
