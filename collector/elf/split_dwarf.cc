#include "collector/elf/split_dwarf.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "collector/elf/debug_info.h"
#include "collector/elf/elf_file.h"

namespace stepscope {
namespace {

// Of one program's files. Only those of units that are sampled count, but a .dwp is read whole.
constexpr uint64_t kMaxSplitBytes = 128 << 20;
constexpr size_t kMaxRangesOfAnEntry = 4096;

// Reads numbers from a section. Past its end they are zero.
class SectionCursor {
 public:
  SectionCursor(const Elf_Data* data, uint64_t offset) {
    if (data != nullptr && offset < data->d_size)
      bytes_ = std::span(static_cast<const uint8_t*>(data->d_buf), data->d_size).subspan(offset);
  }

  uint64_t Fixed(size_t size) {
    uint64_t number = 0;
    if (bytes_.size() >= size) std::memcpy(&number, bytes_.data(), size);
    bytes_ = bytes_.subspan(std::min(size, bytes_.size()));
    return number;
  }

  uint64_t Leb128() {
    uint64_t number = 0;
    for (uint64_t shift = 0, byte = 0x80; shift < 64 && byte >= 0x80; shift += 7)
      number |= ((byte = Fixed(1)) & 0x7f) << shift;
    return number;
  }

 private:
  std::span<const uint8_t> bytes_;
};

// An attribute's index or offset as it stands, which libdw would go on to look up.
std::optional<uint64_t> RawValue(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(entry, name, &attribute) == nullptr) return std::nullopt;
  const Elf_Data* info = SectionData(dwarf_getelf(dwarf_cu_getdwarf(entry->cu)), ".debug_info.dwo");
  if (info == nullptr)
    info = SectionData(dwarf_getelf(dwarf_cu_getdwarf(entry->cu)), ".debug_info");
  if (info == nullptr) return std::nullopt;
  SectionCursor value(info, attribute.valp - static_cast<const uint8_t*>(info->d_buf));
  if (attribute.form >= DW_FORM_addrx1 && attribute.form <= DW_FORM_addrx4)
    return value.Fixed(attribute.form - DW_FORM_addrx1 + 1);
  return attribute.form == DW_FORM_sec_offset ? value.Fixed(4) : value.Leb128();
}

// DWARF 4 had split units as a GNU extension, under other names.
std::string SkeletonText(Dwarf_Die* skeleton, unsigned name, unsigned former_name = 0) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr(skeleton, name, &attribute));
  if (text == nullptr) text = dwarf_formstring(dwarf_attr(skeleton, former_name, &attribute));
  return text == nullptr ? "" : text;
}

uint64_t UnitId(Dwarf_Die* unit) {
  uint64_t id = 0;
  dwarf_cu_info(unit->cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  return id;
}

// A .dwp joins all units' sections, and has an index of their parts:
//
//   version, number of columns, of rows and of slots
//   each slot's unit id, and then each slot's row
//   each column's section, then the rows of offsets, and then those of sizes
//
// This narrows the sections to one unit's parts, so that libdw sees a .dwo file.
bool NarrowToUnit(Elf* elf, Elf_Data* index, uint64_t id) {
  constexpr std::pair<uint64_t, const char*> kSections[] = {
      {DW_SECT_INFO, ".debug_info.dwo"},
      {DW_SECT_ABBREV, ".debug_abbrev.dwo"},
      {DW_SECT_STR_OFFSETS, ".debug_str_offsets.dwo"},
      {DW_SECT_RNGLISTS, ".debug_rnglists.dwo"}};
  const auto at = [&](uint64_t offset) { return SectionCursor(index, offset).Fixed(4); };
  const uint64_t columns = std::min<uint64_t>(at(4), DW_SECT_RNGLISTS);
  const uint64_t slots = std::min<uint64_t>(at(12), index->d_size / 12);
  uint64_t row = 0;
  for (uint64_t slot = 0; slot < slots && row == 0; ++slot) {
    if (SectionCursor(index, 16 + 8 * slot).Fixed(8) == id) row = at(16 + 8 * slots + 4 * slot);
  }
  const uint64_t table = 16 + 12 * slots;
  for (uint64_t column = 0; column < columns && row != 0; ++column) {
    const uint64_t offset = at(table + 4 * (row * columns + column));
    const uint64_t size = at(table + 4 * ((at(8) + row) * columns + column));
    for (const auto& [number, name] : kSections) {
      Elf_Data* data = at(table + 4 * column) == number ? SectionData(elf, name) : nullptr;
      if (data == nullptr) continue;
      if (offset + size > data->d_size) return false;
      data->d_buf = static_cast<uint8_t*>(data->d_buf) + offset;
      data->d_size = size;
    }
  }
  return row != 0;
}

}  // namespace

uint64_t SplitUnit::AddressAt(uint64_t index) {
  const uint64_t table = RawValue(&skeleton_, DW_AT_addr_base)
                             .value_or(RawValue(&skeleton_, DW_AT_GNU_addr_base).value_or(0));
  Elf* program = dwarf_getelf(dwarf_cu_getdwarf(skeleton_.cu));
  return SectionCursor(SectionData(program, ".debug_addr"), table + 8 * index).Fixed(8);
}

// DWARF 4 has pairs of offsets. A pair that begins with all ones sets their base.
AddressRanges SplitUnit::ListInProgram(uint64_t offset, uint64_t base) {
  SectionCursor list(SectionData(dwarf_getelf(dwarf_cu_getdwarf(skeleton_.cu)), ".debug_ranges"),
                     RawValue(&skeleton_, DW_AT_GNU_ranges_base).value_or(0) + offset);
  AddressRanges ranges;
  for (size_t count = 0; count < kMaxRangesOfAnEntry; ++count) {
    const uint64_t start = list.Fixed(8);
    const uint64_t end = list.Fixed(8);
    if (start == 0 && end == 0) break;
    if (start == UINT64_MAX) {
      base = end;
    } else {
      ranges.emplace_back(base + start, base + end);
    }
  }
  return ranges;
}

// DWARF 5 has a header, the lists' offsets from there, and the lists.
AddressRanges SplitUnit::ListInUnit(uint64_t index, uint64_t base) {
  constexpr uint64_t kHeaderBytes = 12;
  const Elf_Data* lists = SectionData(dwarf_getelf(dwarf()), ".debug_rnglists.dwo");
  SectionCursor list(lists, kHeaderBytes + SectionCursor(lists, kHeaderBytes + 4 * index).Fixed(4));
  AddressRanges ranges;
  for (size_t count = 0; count < kMaxRangesOfAnEntry; ++count) {
    const uint64_t kind = list.Fixed(1);
    if (kind == DW_RLE_end_of_list || kind > DW_RLE_offset_pair) break;
    const uint64_t first = list.Leb128();
    if (kind == DW_RLE_base_addressx) {
      base = AddressAt(first);
    } else if (kind == DW_RLE_offset_pair) {
      ranges.emplace_back(base + first, base + list.Leb128());
    } else if (kind == DW_RLE_startx_endx) {
      ranges.emplace_back(AddressAt(first), AddressAt(list.Leb128()));
    } else {
      ranges.emplace_back(AddressAt(first), AddressAt(first) + list.Leb128());
    }
  }
  return ranges;
}

AddressRanges SplitUnit::RangesOf(Dwarf_Die* entry) {
  Dwarf_Attribute attribute;
  if (Dwarf_Word size = 0;
      dwarf_formudata(dwarf_attr(entry, DW_AT_high_pc, &attribute), &size) == 0) {
    const uint64_t start = AddressAt(RawValue(entry, DW_AT_low_pc).value_or(0));
    return {{start, start + size}};
  }
  const std::optional<uint64_t> list = RawValue(entry, DW_AT_ranges);
  if (!list) return {};
  Dwarf_Addr base = 0;
  dwarf_formaddr(dwarf_attr(&skeleton_, DW_AT_low_pc, &attribute), &base);
  return dwarf_whatform(dwarf_attr(entry, DW_AT_ranges, &attribute)) == DW_FORM_rnglistx
             ? ListInUnit(*list, base)
             : ListInProgram(*list, base);
}

SplitUnit* SplitDwarf::UnitFor(Dwarf_Die* skeleton) {
  const auto [unit, is_new] = units_.try_emplace(dwarf_dieoffset(skeleton));
  if (is_new) unit->second = Load(skeleton);
  return unit->second.get();
}

std::vector<uint8_t>& SplitDwarf::Contents(const std::string& path) {
  const auto [contents, is_new] = files_.try_emplace(path);
  const std::unique_ptr<ElfFile> file = is_new ? ElfFile::Open(root_.Open(path)) : nullptr;
  const uint64_t bytes = file == nullptr ? 0 : std::max(file->size(), DebugInfo::BytesIn(*file));
  if (file != nullptr && bytes_ + bytes <= kMaxSplitBytes) {
    contents->second = file->ReadOffset(0, file->size());
    bytes_ += bytes;
  }
  return contents->second;
}

std::unique_ptr<SplitUnit> SplitDwarf::Load(Dwarf_Die* skeleton) {
  const std::string name = SkeletonText(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name);
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  const uint64_t id = UnitId(skeleton);
  for (const std::string& path :
       {path_ + ".dwp",
        name.starts_with('/') ? name : SkeletonText(skeleton, DW_AT_comp_dir) + "/" + name,
        folder + name, folder + std::string(BaseName(name))}) {
    std::vector<uint8_t>& contents = Contents(path);
    if (contents.empty()) continue;
    Elf* elf = elf_memory(reinterpret_cast<char*>(contents.data()), contents.size());
    if (Elf_Data* index = SectionData(elf, ".debug_cu_index");
        index != nullptr && !NarrowToUnit(elf, index, id)) {
      elf_end(elf);
      continue;
    }
    DwarfHandle dwarf = BeginDwarf(elf);
    Dwarf_Die root;
    uint8_t type = 0;
    for (Dwarf_CU* unit = nullptr;
         dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &type, &root, nullptr) == 0;) {
      if (type == DW_UT_split_compile && UnitId(&root) == id)
        return std::make_unique<SplitUnit>(*skeleton, std::move(dwarf), root);
    }
  }
  return nullptr;
}

}  // namespace stepscope
