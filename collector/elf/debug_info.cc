#include "collector/elf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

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

template <typename Range>
void AppendRanges(Dwarf_Die* entry, std::vector<Range>* ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
    // The linker leaves code that it discarded at address 0.
    if (start != 0 && start < end) ranges->push_back({start, end, dwarf_dieoffset(entry)});
  }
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

// dwarf_decl_file misses file 0, which DWARF 5 allows and clang uses.
std::string DeclaredFile(Dwarf_Die* entry) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(entry, DW_AT_decl_file, &attribute), &index) != 0 ||
      dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return "";
  }
  const char* file = dwarf_filesrc(files, index, nullptr, nullptr);
  return file == nullptr ? "" : std::string(absl::StripPrefix(file, "./"));
}

DebugInfo::SourceFrame Describe(Dwarf_Die* function) {
  const char* name = StringOf(function, DW_AT_linkage_name);
  if (name == nullptr) name = StringOf(function, DW_AT_name);
  return {.name = name == nullptr ? "" : name,
          .file = DeclaredFile(function),
          .declared_line = NumberOf(function, DW_AT_decl_line)};
}

// libdw 0.188 reads on past a section whose last string has no end.
bool StringsAreTerminated(Elf* elf) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return false;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    const char* name = gelf_getshdr(section, &header) == nullptr
                           ? nullptr
                           : elf_strptr(elf, names, header.sh_name);
    if (name == nullptr) continue;
    const absl::string_view plain = absl::StripSuffix(name, ".dwo");
    if (!absl::EndsWith(plain, "debug_str") && !absl::EndsWith(plain, "debug_line_str")) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr && data->d_size != 0 &&
        static_cast<const char*>(data->d_buf)[data->d_size - 1] != '\0') {
      return false;
    }
  }
  return true;
}

// dwarf_begin would map the file.
Dwarf* Begin(const ElfFile& file) {
  Elf* elf = elf_begin(file.fd(), ELF_C_READ, nullptr);
  Dwarf* dwarf = elf == nullptr ? nullptr : dwarf_begin_elf(elf, DWARF_C_READ, nullptr);
  // By now libdw has decompressed the sections.
  if (dwarf != nullptr && StringsAreTerminated(elf)) return dwarf;
  dwarf_end(dwarf);
  elf_end(elf);
  return nullptr;
}

void End(Dwarf* dwarf) {
  Elf* elf = dwarf_getelf(dwarf);
  dwarf_end(dwarf);
  elf_end(elf);
}

}  // namespace

bool PathEndsWith(absl::string_view path, absl::string_view end) {
  end = absl::StripPrefix(end, "./");
  return absl::ConsumeSuffix(&path, end) && (path.empty() || path.back() == '/');
}

uint64_t DebugInfo::BytesIn(const ElfFile& file) {
  uint64_t total = 0;
  for (const auto& [name, header] : file.sections()) {
    // libdw also reads .zdebug_, .gnu.debuglto_.debug_ and .gdb_index.
    if (!absl::StrContains(name, "debug") && name != ".gdb_index") continue;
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

std::unique_ptr<DebugInfo> DebugInfo::Open(const ElfFile& file, const ElfFile* shared) {
  Dwarf* dwarf = file.FindSection(".debug_info") == nullptr ? nullptr : Begin(file);
  if (dwarf == nullptr) return nullptr;
  return std::unique_ptr<DebugInfo>(
      new DebugInfo(dwarf, shared == nullptr ? nullptr : Begin(*shared)));
}

DebugInfo::DebugInfo(Dwarf* dwarf, Dwarf* shared) : dwarf_(dwarf), shared_(shared) {
  // Left to itself, libdw would open whatever path a file names, with the profiler's rights.
  // NOLINTNEXTLINE(performance-no-int-to-ptr): its mark for "sought and not found".
  auto* const none = reinterpret_cast<Dwarf*>(-1);
  dwarf_setalt(dwarf_, shared_ == nullptr ? none : shared_);
  if (shared_ != nullptr) dwarf_setalt(shared_, none);
  // libdw's own search needs .debug_aranges, which clang does not write.
  Dwarf_Die unit;
  uint8_t type = 0;
  for (Dwarf_CU* at = nullptr;
       dwarf_get_units(dwarf_, at, &at, nullptr, &type, &unit, nullptr) == 0;) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    units_.push_back(dwarf_dieoffset(&unit));
    AppendRanges(&unit, &unit_ranges_);
  }
  std::ranges::stable_sort(unit_ranges_, {}, &Range::start);
}

DebugInfo::~DebugInfo() {
  End(dwarf_);
  if (shared_ != nullptr) End(shared_);
}

const std::vector<DebugInfo::Range>& DebugInfo::FunctionsOf(uint64_t unit) {
  const auto [entry, added] = functions_.try_emplace(unit);
  std::vector<Range>& functions = entry->second;
  if (Dwarf_Die root; added && dwarf_offdie(dwarf_, unit, &root) != nullptr) {
    Walk(&root, [&](Dwarf_Die* child) {
      const int tag = dwarf_tag(child);
      if (tag == DW_TAG_subprogram) AppendRanges(child, &functions);
      return tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
    });
    std::ranges::stable_sort(functions, {}, &Range::start);
  }
  return functions;
}

std::vector<DebugInfo::SourceFrame> DebugInfo::FramesAt(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const Range* unit_range = RangeAt(unit_ranges_, address);
  Dwarf_Die unit;
  if (unit_range == nullptr || dwarf_offdie(dwarf_, unit_range->entry, &unit) == nullptr) return {};
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  std::vector<SourceFrame> frames;
  const Range* range = RangeAt(FunctionsOf(unit_range->entry), address);
  if (Dwarf_Die function;
      range != nullptr && dwarf_offdie(dwarf_, range->entry, &function) != nullptr) {
    frames.push_back(Describe(&function));
    Walk(&function, [&](Dwarf_Die* child) {
      const int tag = dwarf_tag(child);
      if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
          dwarf_haspc(child, address) != 1) {
        return false;
      }
      if (tag == DW_TAG_inlined_subroutine) {
        frames.back().line = NumberOf(child, DW_AT_call_line);
        frames.push_back(Describe(child));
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
    if (dwarf_offdie(dwarf_, offset, &unit) == nullptr ||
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
  for (const uint64_t unit : units_) {
    for (const Range& range : FunctionsOf(unit)) {
      Dwarf_Die function;
      bool found = false;
      if (dwarf_offdie(dwarf_, range.entry, &function) == nullptr) continue;
      Walk(&function, [&](Dwarf_Die* child) {
        if (dwarf_tag(child) != DW_TAG_inlined_subroutine)
          return dwarf_tag(child) == DW_TAG_lexical_block;
        const char* inlined = StringOf(child, DW_AT_name);
        found |= inlined != nullptr && absl::string_view(inlined, strcspn(inlined, "<")) == name;
        return true;
      });
      if (found) return Describe(&function).name;
    }
  }
  return "";
}

}  // namespace stepscope
