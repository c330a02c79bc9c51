#include "collector/python/line_table.h"

#include <algorithm>

namespace stepscope {
namespace {

// The kinds of entry in the table of 3.11 and later (CPython's InternalDocs/code_objects.md).
constexpr int kSameLine = 10;  // 11 and 12 are one and two lines on.
constexpr int kNoColumns = 13;
constexpr int kLongForm = 14;
constexpr int kNoLocation = 15;
constexpr uint8_t kStartsEntry = 0x80;

constexpr int8_t kNoLineIn310 = -128;

int64_t SignedVarint(std::span<const uint8_t> bytes) {
  int64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 6); ++i) {
    value |= int64_t{bytes[i] & 0x3f} << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

LineTable::LineTable(int minor, std::span<const uint8_t> table, int32_t first_line) {
  if (minor >= 11) {
    ReadLocations(table, first_line);
    return;
  }
  // Pairs of a length in bytes and a change of line, which 3.9 applies after that many bytes, and
  // 3.10 before them.
  int64_t offset = 0;
  int64_t line = first_line;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    const auto change = static_cast<int8_t>(table[i + 1]);
    const bool has_line = minor == 9 || change != kNoLineIn310;
    if (minor == 10 && has_line) line += change;
    if (table[i] != 0) Add(offset / 2, has_line ? line : 0);
    if (minor == 9) line += change;
    offset += table[i];
  }
  if (minor == 9) Add(offset / 2, line);
}

void LineTable::ReadLocations(std::span<const uint8_t> table, int64_t line) {
  int64_t unit = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & kStartsEntry) == 0) continue;
    const int kind = table[i] >> 3 & 0xf;
    if (kind == kNoColumns || kind == kLongForm) {
      line += SignedVarint(table.subspan(i + 1));
    } else if (kind > kSameLine && kind < kNoColumns) {
      line += kind - kSameLine;
    }
    Add(unit, kind == kNoLocation ? 0 : line);
    unit += (table[i] & 7) + 1;
  }
}

void LineTable::Add(int64_t unit, int64_t line) {
  const auto clamped = static_cast<int32_t>(std::clamp<int64_t>(line, 0, INT32_MAX));
  if (!runs_.empty() && runs_.back().line == clamped) return;
  runs_.push_back({static_cast<int32_t>(unit), clamped});
}

int32_t LineTable::LineAt(int32_t unit) const {
  const auto next = std::ranges::upper_bound(runs_, unit, {}, &Run::first_unit);
  return next == runs_.begin() ? 0 : std::prev(next)->line;
}

bool LineTable::HasLine(int32_t line) const {
  return std::ranges::find(runs_, line, &Run::line) != runs_.end();
}

}  // namespace stepscope
