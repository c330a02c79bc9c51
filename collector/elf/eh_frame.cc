#include "collector/elf/eh_frame.h"

#include <dwarf.h>

#include <algorithm>
#include <string>

namespace stepscope {
namespace {

// The rest of a search lies within a block or two of the reader.
constexpr uint64_t kRowsReadAtOnce = 128;

// Reads forward. After a failure it gives zeros, and ok() stays false.
class Cursor {
 public:
  Cursor(CachedReader* reader, uint64_t address) : reader_(reader), address_(address) {}

  bool ok() const { return ok_; }
  uint64_t address() const { return address_; }

  template <typename T>
  T Take() {
    T value{};
    ok_ = ok_ && reader_->Read(address_, &value, sizeof value);
    address_ += sizeof value;
    return value;
  }

  void SkipLeb128() {
    for (int i = 0; i < 10 && (Take<uint8_t>() & 0x80) != 0;) ++i;
  }

  uint64_t TakePointer(uint8_t encoding) {
    const uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? address_ : 0;
    switch (encoding & 0x0f) {
      case DW_EH_PE_absptr:
      case DW_EH_PE_udata8:
      case DW_EH_PE_sdata8:
        return base + Take<uint64_t>();
      case DW_EH_PE_udata4:
        return base + Take<uint32_t>();
      case DW_EH_PE_sdata4:
        return base + Take<int32_t>();
      default:
        ok_ = false;
        return 0;
    }
  }

 private:
  CachedReader* reader_;
  uint64_t address_;
  bool ok_ = true;
};

struct CommonEntry {
  uint8_t pointer_encoding = DW_EH_PE_absptr;
  bool signal_frame = false;
};

std::optional<CommonEntry> ParseCommonEntry(Cursor cursor) {
  cursor.Take<uint32_t>();  // Length.
  if (cursor.Take<uint32_t>() != 0) return std::nullopt;
  const auto version = cursor.Take<uint8_t>();
  std::string augmentation;
  for (char letter = 0; augmentation.size() < 16 && (letter = cursor.Take<char>()) != 0;) {
    augmentation += letter;
  }
  cursor.SkipLeb128();  // Code alignment.
  cursor.SkipLeb128();  // Data alignment.
  if (version == 1) {   // Return address register.
    cursor.Take<uint8_t>();
  } else {
    cursor.SkipLeb128();
  }
  CommonEntry common;
  for (const char letter : augmentation) {
    if (letter == 'z') cursor.SkipLeb128();
    if (letter == 'L') cursor.Take<uint8_t>();
    if (letter == 'P') cursor.TakePointer(cursor.Take<uint8_t>());
    if (letter == 'R') common.pointer_encoding = cursor.Take<uint8_t>();
    if (letter == 'S') common.signal_frame = true;
  }
  return cursor.ok() ? std::optional(common) : std::nullopt;
}

}  // namespace

std::optional<EhFrame::Entry> EhFrame::Parse(uint64_t address) {
  Cursor cursor(&reader_, address);
  const auto length = cursor.Take<uint32_t>();
  const auto back_to_common = cursor.Take<uint32_t>();
  if (length == 0 || length == UINT32_MAX || back_to_common == 0) return std::nullopt;
  const std::optional<CommonEntry> common =
      ParseCommonEntry(Cursor(&reader_, address + sizeof length - back_to_common));
  if (!common) return std::nullopt;
  Entry entry{.address = address, .signal_frame = common->signal_frame};
  entry.start = cursor.TakePointer(common->pointer_encoding);
  entry.end = entry.start + cursor.TakePointer(common->pointer_encoding & 0x0f);
  return cursor.ok() ? std::optional(entry) : std::nullopt;
}

std::optional<EhFrame::Entry> EhFrame::After(const Entry& entry) {
  uint32_t length = 0;
  if (!reader_.Read(entry.address, &length, sizeof length)) return std::nullopt;
  return Parse(entry.address + sizeof length + length);
}

void EhFrame::Index() {
  indexed_ = true;
  if (const Elf64_Phdr* segment = file_->FindSegment(PT_GNU_EH_FRAME)) {
    header_ = segment->p_vaddr;
    Cursor cursor(&reader_, header_);
    const auto [version, frame_encoding, count_encoding, row_encoding] =
        cursor.Take<std::array<uint8_t, 4>>();
    cursor.TakePointer(frame_encoding);
    row_count_ = cursor.TakePointer(count_encoding);
    table_ = cursor.address();
    if (cursor.ok() && version == 1 && row_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return;
  }
  table_ = row_count_ = 0;
  const ElfFile::Section* section = file_->FindSection(".eh_frame");
  if (section == nullptr) return;
  const uint64_t start = section->header.sh_addr;
  uint32_t length = 0;
  for (uint64_t at = start;
       at - start < section->header.sh_size && reader_.Read(at, &length, 4) && length != 0;
       at += uint64_t{length} + 4) {
    if (const std::optional<Entry> entry = Parse(at)) built_rows_.push_back({entry->start, at});
  }
  std::ranges::sort(built_rows_, {}, &Row::start);
  row_count_ = built_rows_.size();
}

std::optional<EhFrame::Row> EhFrame::RowAt(uint64_t index) {
  if (table_ == 0) return built_rows_[index];
  int32_t row[2];
  if (!reader_.Read(table_ + index * sizeof row, row, sizeof row)) return std::nullopt;
  return Row{header_ + row[0], header_ + row[1]};
}

std::optional<EhFrame::Row> EhFrame::PivotAt(uint64_t index) {
  const auto [pivot, is_new] = pivots_.try_emplace(index);
  if (is_new) pivot->second = RowAt(index);
  return pivot->second;
}

std::optional<EhFrame::Entry> EhFrame::Find(uint64_t code_address) {
  if (!indexed_) Index();
  std::optional<Row> best;
  for (uint64_t low = 0, high = row_count_; low < high;) {
    const uint64_t middle = low + (high - low) / 2;
    const std::optional<Row> row = high - low > kRowsReadAtOnce ? PivotAt(middle) : RowAt(middle);
    if (row && row->start <= code_address) {
      best = row;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const std::optional<Entry> entry = best ? Parse(best->entry) : std::nullopt;
  return entry && code_address >= entry->start && code_address < entry->end ? entry : std::nullopt;
}

}  // namespace stepscope
