#include "collector/elf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace stepscope {
namespace {

constexpr int kMaxNesting = 128;

// Calls `visit` on the entries below `parent`, and goes into those for which it returns true.
void Walk(Dwarf_Die* parent, const std::function<bool(Dwarf_Die*)>& visit, int depth = 0) {
  Dwarf_Die child;
  if (depth > kMaxNesting || dwarf_child(parent, &child) != 0) return;
  do {
    if (visit(&child)) Walk(&child, visit, depth + 1);
  } while (dwarf_siblingof(&child, &child) == 0);
}

// `split` is the entry's unit, if that is split.
AddressRanges CodeOf(Dwarf_Die* entry, SplitUnit* split) {
  if (split != nullptr) return split->RangesOf(entry);
  AddressRanges ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
    ranges.emplace_back(start, end);
  return ranges;
}

template <typename Range>
void AppendRanges(Dwarf_Die* entry, SplitUnit* split, std::vector<Range>* ranges) {
  for (const auto& [start, end] : CodeOf(entry, split)) {
    // The linker leaves code that it discarded at address 0.
    if (start != 0 && start < end) ranges->push_back({start, end, dwarf_dieoffset(entry)});
  }
}

bool HasCodeAt(Dwarf_Die* entry, SplitUnit* split, uint64_t address) {
  return std::ranges::any_of(CodeOf(entry, split), [address](const auto& range) {
    return address >= range.first && address < range.second;
  });
}

template <typename Range>
const Range* RangeAt(const std::vector<Range>& ranges, uint64_t address) {
  const auto next = std::ranges::upper_bound(ranges, address, {}, &Range::start);
  return next != ranges.begin() && address < next[-1].end ? &next[-1] : nullptr;
}

const char* StringOf(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

uint32_t NumberOf(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &value);
  return value;
}

// dwarf_decl_file misses file 0, which DWARF 5 allows and clang uses. A split unit's files are its
// skeleton's.
std::string DeclaredFile(Dwarf_Die* entry, Dwarf_Die* skeleton) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(entry, DW_AT_decl_file, &attribute), &index) != 0 ||
      dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      dwarf_getsrcfiles(skeleton == nullptr ? &unit : skeleton, &files, nullptr) != 0) {
    return "";
  }
  const char* file = dwarf_filesrc(files, index, nullptr, nullptr);
  return file == nullptr ? "" : std::string(absl::StripPrefix(file, "./"));
}

DebugInfo::SourceFrame Describe(Dwarf_Die* function, Dwarf_Die* skeleton) {
  const char* name = StringOf(function, DW_AT_linkage_name);
  if (name == nullptr) name = StringOf(function, DW_AT_name);
  return {.name = name == nullptr ? "" : name,
          .file = DeclaredFile(function, skeleton),
          .declared_line = NumberOf(function, DW_AT_decl_line)};
}

// dwarf_begin would map the file.
DwarfHandle Begin(const ElfFile& file) {
  return BeginDwarf(elf_begin(file.fd(), ELF_C_READ, nullptr));
}

}  // namespace

bool PathEndsWith(absl::string_view path, absl::string_view end) {
  end = absl::StripPrefix(end, "./");
  return absl::ConsumeSuffix(&path, end) && (path.empty() || path.back() == '/');
}

uint64_t DebugInfo::BytesIn(const ElfFile& file) {
  uint64_t total = 0;
  for (const auto& [name, header] : file.sections()) {
    // libdw also reads .zdebug_ and .gnu.debuglto_.debug_.
    if (!absl::StrContains(name, "debug") || IsUnreadDwarf(name)) continue;
    uint64_t size = header.sh_size;
    if (Elf64_Chdr packed{}; (header.sh_flags & SHF_COMPRESSED) != 0 &&
                             ReadAt(file.fd(), header.sh_offset, &packed, sizeof packed)) {
      size = packed.ch_size;
    } else if (uint64_t big_endian = 0;
               name.starts_with(".z") && ReadAt(file.fd(), header.sh_offset + std::strlen("ZLIB"),
                                                &big_endian, sizeof big_endian)) {
      size = std::max(size, be64toh(big_endian));
    }
    total += std::min<uint64_t>(size, uint64_t{1} << 40);
  }
  return total;
}

std::unique_ptr<DebugInfo> DebugInfo::Open(const ElfFile& file, const ElfFile* shared,
                                           SplitDwarf split) {
  DwarfHandle dwarf = file.FindSection(".debug_info") == nullptr ? nullptr : Begin(file);
  if (dwarf == nullptr) return nullptr;
  return std::unique_ptr<DebugInfo>(new DebugInfo(
      std::move(dwarf), shared == nullptr ? nullptr : Begin(*shared), std::move(split)));
}

DebugInfo::DebugInfo(DwarfHandle dwarf, DwarfHandle shared, SplitDwarf split)
    : shared_(std::move(shared)), dwarf_(std::move(dwarf)), split_(std::move(split)) {
  if (shared_ != nullptr) dwarf_setalt(dwarf_.get(), shared_.get());
  // libdw's own search needs .debug_aranges, which clang does not write.
  Dwarf_Die unit;
  uint8_t type = 0;
  for (Dwarf_CU* at = nullptr;
       dwarf_get_units(dwarf_.get(), at, &at, nullptr, &type, &unit, nullptr) == 0;) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    units_.push_back(dwarf_dieoffset(&unit));
    AppendRanges(&unit, nullptr, &unit_ranges_);
  }
  std::ranges::stable_sort(unit_ranges_, {}, &Range::start);
}

bool DebugInfo::Unit::Find(uint64_t offset, Dwarf_Die* entry) const {
  return dwarf_offdie(split == nullptr ? dwarf_cu_getdwarf(root.cu) : split->dwarf(), offset,
                      entry) != nullptr;
}

DebugInfo::Unit& DebugInfo::UnitAt(uint64_t offset) {
  const auto [entry, added] = read_units_.try_emplace(offset);
  Unit& unit = entry->second;
  if (!added || dwarf_offdie(dwarf_.get(), offset, &unit.root) == nullptr) return unit;
  uint8_t type = 0;
  dwarf_cu_info(unit.root.cu, nullptr, &type, nullptr, nullptr, nullptr, nullptr, nullptr);
  if (type == DW_UT_skeleton) unit.split = split_.UnitFor(&unit.root);
  Dwarf_Die root = unit.split == nullptr ? unit.root : unit.split->root();
  Walk(&root, [&](Dwarf_Die* child) {
    const int tag = dwarf_tag(child);
    if (tag == DW_TAG_subprogram) AppendRanges(child, unit.split, &unit.functions);
    return tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
  });
  std::ranges::stable_sort(unit.functions, {}, &Range::start);
  return unit;
}

std::vector<DebugInfo::SourceFrame> DebugInfo::FramesAt(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const Range* unit_range = RangeAt(unit_ranges_, address);
  if (unit_range == nullptr) return {};
  Unit& unit = UnitAt(unit_range->entry);
  Dwarf_Line* row = dwarf_getsrc_die(&unit.root, address);
  std::vector<SourceFrame> frames;
  const Range* range = RangeAt(unit.functions, address);
  if (Dwarf_Die function; range != nullptr && unit.Find(range->entry, &function)) {
    frames.push_back(Describe(&function, unit.skeleton()));
    Walk(&function, [&](Dwarf_Die* child) {
      const int tag = dwarf_tag(child);
      if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
          !HasCodeAt(child, unit.split, address)) {
        return false;
      }
      if (tag == DW_TAG_inlined_subroutine) {
        frames.back().line = NumberOf(child, DW_AT_call_line);
        frames.push_back(Describe(child, unit.skeleton()));
      }
      return true;
    });
  } else if (const char* file = dwarf_linesrc(row, nullptr, nullptr)) {
    frames.push_back({.file = file});  // Assembly, or line tables only.
  }
  if (int line = 0; !frames.empty() && dwarf_lineno(row, &line) == 0) frames.back().line = line;
  return frames;
}

std::vector<uint64_t> DebugInfo::AddressesOfLine(absl::string_view file, int line) {
  const std::lock_guard lock(mutex_);
  std::vector<uint64_t> addresses;
  for (const uint64_t offset : units_) {
    Dwarf_Die unit;
    Dwarf_Lines* rows = nullptr;
    size_t count = 0;
    if (dwarf_offdie(dwarf_.get(), offset, &unit) == nullptr ||
        dwarf_getsrclines(&unit, &rows, &count) != 0) {
      continue;
    }
    // StringOf would make libdw open a split unit's file.
    Dwarf_Attribute attribute;
    const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    for (size_t i = 0; i < count; ++i) {
      Dwarf_Line* row = dwarf_onesrcline(rows, i);
      int number = 0;
      bool statement = false;
      bool past_end = false;
      Dwarf_Addr address = 0;
      if (dwarf_lineno(row, &number) != 0 || number != line) continue;
      dwarf_linebeginstatement(row, &statement);
      dwarf_lineendsequence(row, &past_end);
      dwarf_lineaddr(row, &address);
      const char* path = dwarf_linesrc(row, nullptr, nullptr);
      if (statement && !past_end && path != nullptr &&
          (PathEndsWith(path, file) ||
           (folder != nullptr && PathEndsWith(absl::StrCat(folder, "/", path), file)))) {
        addresses.push_back(address);
      }
    }
  }
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  return addresses;
}

std::string DebugInfo::FindInlinedCall(absl::string_view name) {
  const std::lock_guard lock(mutex_);
  for (const uint64_t offset : units_) {
    Unit& unit = UnitAt(offset);
    for (const Range& range : unit.functions) {
      Dwarf_Die function;
      bool found = false;
      if (!unit.Find(range.entry, &function)) continue;
      Walk(&function, [&](Dwarf_Die* child) {
        if (dwarf_tag(child) != DW_TAG_inlined_subroutine)
          return dwarf_tag(child) == DW_TAG_lexical_block;
        const char* inlined = StringOf(child, DW_AT_name);
        found |= inlined != nullptr && absl::string_view(inlined, strcspn(inlined, "<")) == name;
        return true;
      });
      if (found) return Describe(&function, unit.skeleton()).name;
    }
  }
  return "";
}

}  // namespace stepscope
