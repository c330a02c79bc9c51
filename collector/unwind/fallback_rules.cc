#include "collector/unwind/fallback_rules.h"

#include <optional>
#include <vector>

#include "collector/arch/frame_shape.h"
#include "collector/elf/demangle.h"

namespace stepscope {
namespace {

constexpr uint64_t kEntryCodeBytes = 80;
constexpr uint32_t kLongestDecodedBytes = 32 << 10;

UnwindRule RuleOf(const GoTable::Place& place) {
  // To the runtime this is a root, but the interrupted code lies beyond it, on another stack.
  if (place.function == "runtime.sigtramp") return {};
  if (place.is_root) return {.kind = UnwindRule::Kind::kRoot};
  if (!place.frame_bytes) return {};
  UnwindRule rule{.kind = UnwindRule::Kind::kSimple,
                  .base = kStackPointer,
                  .offset = *place.frame_bytes + static_cast<int32_t>(kReturnAddressSize)};
  if (*place.frame_bytes != 0) rule.saved = kByFramePointer.saved;
  return rule;
}

// A library's entry point is often just its first function. The dynamic loader has no .init_array.
bool IsEntryCode(const ElfFile& file, uint64_t address) {
  return file.entry() != 0 && address - file.entry() < kEntryCodeBytes &&
         (file.FindSection(".init_array") == nullptr || file.FindSegment(PT_INTERP) != nullptr ||
          file.FindSegment(PT_DYNAMIC) == nullptr);
}

// lld and mold give their stubs no unwind data. A stub is 16 bytes. Until its function is bound, it
// pushes one word in the instruction before byte 11, and the first stub another before byte 6.
UnwindRule RuleInLinkageTable(const ElfFile::Section& table, uint64_t address) {
  const uint64_t offset = address - table.header.sh_addr;
  int32_t pushed = 0;
  if (table.name == ".plt") pushed = offset < 16 ? 1 + (offset >= 6) : offset % 16 >= 11;
  return {.kind = UnwindRule::Kind::kFromCode,
          .base = kStackPointer,
          .offset = (pushed + 1) * static_cast<int32_t>(kReturnAddressSize)};
}

}  // namespace

UnwindRule FallbackRules::RuleFromCode(const Module& module, const SymbolTable::Symbol& symbol,
                                       uint64_t address) {
  const auto& code = functions_.Get(module.id(), symbol.address, [&] {
    // A cold part is entered by a jump, with its function's frame.
    return symbol.size > kLongestDecodedBytes || IsColdPart(module.symbols().NameOf(symbol))
               ? std::nullopt
               : DecodeAll(module.file()->ReadAddress(symbol.address, symbol.size), symbol.address);
  });
  const std::optional<FrameShape> shape = code ? FrameShapeAt(*code, address) : std::nullopt;
  if (!shape) return {};
  return {.kind = UnwindRule::Kind::kFromCode,
          .base = shape->base,
          .offset = shape->offset,
          .saved = shape->saved};
}

UnwindRule FallbackRules::RuleAt(const Module& module, uint64_t address) {
  if (const auto place = module.GoPlaceAt(address)) return RuleOf(*place);
  if (const auto* table = module.file()->LinkageTableAt(address))
    return RuleInLinkageTable(*table, address);
  const SymbolTable::Symbol* symbol = module.symbols().Covering(address);
  if (IsEntryCode(*module.file(), address) &&
      (symbol == nullptr || symbol->address == module.file()->entry()))
    return {.kind = UnwindRule::Kind::kRoot};
  return symbol == nullptr ? UnwindRule() : RuleFromCode(module, *symbol, address);
}

int32_t FrameBytesFromCode(const Module& module, uint64_t address) {
  const std::optional<EhFrame::Entry> function = module.eh_frame().Find(address);
  if (!function || function->end - function->start > kLongestDecodedBytes) return 0;
  const auto code =
      DecodeAll(module.file()->ReadAddress(function->start, function->end - function->start),
                function->start);
  const std::optional<FrameShape> shape = code ? FrameShapeAt(*code, address) : std::nullopt;
  // A cold part of a function does not show the pushes that came before it.
  const bool is_whole = shape && shape->saved[1] == kByFramePointer.saved[1];
  return is_whole && shape->base == kStackPointer ? shape->offset : 0;
}

}  // namespace stepscope
