#include "collector/python/objects.h"

#include <algorithm>
#include <cstring>

#include "absl/hash/hash.h"
#include "collector/python/outside_walk.h"

namespace stepscope {
namespace {

constexpr uint64_t kMaxCharacters = 1024;
constexpr uint64_t kMaxBytes = 4 << 20;
constexpr uint64_t kMaxItems = 1 << 16;

// The start of a dict's keys. Up to 3.10 it has the number of slots in place of the three bytes.
struct KeysHead {
  uint64_t references;
  uint8_t log2_slots;
  uint8_t log2_index_bytes;
  uint8_t only_strings;
};

void AppendUtf8(uint32_t character, std::string* out) {
  // Python keeps the bytes of a file name that are not UTF-8 as lone surrogates.
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
    return out->push_back(static_cast<char>(character));
  }
  const int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  out->push_back(static_cast<char>(0xff80 >> more | character >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) {
    out->push_back(static_cast<char>(0x80 | (character >> (6 * i) & 0x3f)));
  }
}

ObjectReader::Kind KindNamed(absl::string_view name, bool callable) {
  using Kind = ObjectReader::Kind;
  if (name == "code") return Kind::kCode;
  if (name == "function") return Kind::kFunction;
  for (const char* holder : {"cell", "method", "staticmethod", "classmethod", "property"}) {
    if (name == holder) return Kind::kHolder;
  }
  return callable ? Kind::kCallable : Kind::kOther;
}

}  // namespace

template <typename T>
std::vector<T> ObjectReader::Array(uint64_t address, uint64_t count, uint64_t limit) {
  std::vector<T> items(count <= limit ? count : 0);
  if (!items.empty() && !memory_->Read(address, items.data(), count * sizeof(T))) items.clear();
  return items;
}

ObjectReader::Type ObjectReader::TypeOf(uint64_t object) {
  const uint64_t type = object == 0 ? 0 : memory_->Word(object + layout_.object_type);
  const auto [known, added] = types_.try_emplace(type);
  if (added && type != 0) {
    char name[16] = {};
    memory_->Read(memory_->Word(type + layout_.type_name), name, sizeof name - 1);
    known->second = {KindNamed(name, memory_->Word(type + layout_.type_call) != 0),
                     static_cast<int64_t>(memory_->Word(type + layout_.type_dict_offset))};
  }
  return known->second;
}

uint64_t ObjectReader::DictOf(uint64_t object) {
  const int64_t offset = TypeOf(object).dict_offset;
  return offset > 0 ? memory_->Word(object + offset) : 0;
}

std::optional<CodeHead> ObjectReader::Code(uint64_t address) {
  const std::vector<uint8_t> bytes =
      Array<uint8_t>(address, layout_.code_lines + sizeof address, kMaxBytes);
  if (bytes.empty()) return std::nullopt;
  const auto word = [&](int16_t offset) {
    uint64_t value = 0;
    if (offset != PYTHON_ABSENT) std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  };
  CodeHead head{.address = address,
                .references = word(0),
                .flags = static_cast<uint32_t>(word(layout_.code_flags)),
                .first_line = static_cast<int32_t>(word(layout_.code_first_line)),
                .name = word(minor_ >= 11 ? layout_.code_qualified_name : layout_.code_name),
                .file = word(layout_.code_file),
                .lines = word(layout_.code_lines),
                .handlers = word(layout_.code_handlers),
                .constants = word(layout_.code_constants),
                .bytecode = address + layout_.code_bytecode};
  uint64_t units = word(layout_.object_size);
  if (minor_ < 11) {
    head.bytecode = word(layout_.code_bytecode) + layout_.bytes_data;
    units = memory_->Word(word(layout_.code_bytecode) + layout_.object_size) / 2;
  }
  if (units > kMaxBytes / 2) return std::nullopt;
  head.units = static_cast<int32_t>(units);
  head.fingerprint = CodeFingerprint(*memory_, layout_, word(layout_.code_name), head.file,
                                     word(layout_.code_body), head.first_line);
  return head;
}

std::optional<Bytecode> ObjectReader::BytecodeOf(const CodeHead& head) {
  const std::optional<CodeHead> now = Code(head.address);
  if (!now || now->fingerprint != head.fingerprint) return std::nullopt;
  const std::vector<uint8_t> instructions =
      Array<uint8_t>(head.bytecode, 2 * static_cast<uint64_t>(head.units), kMaxBytes);
  if (instructions.empty()) return std::nullopt;
  return Bytecode(minor_, instructions, Bytes(head.handlers));
}

std::string ObjectReader::TypeName(uint64_t object) {
  char name[32] = {};
  const uint64_t type = memory_->Word(object + layout_.object_type);
  memory_->Read(memory_->Word(type + layout_.type_name), name, sizeof name - 1);
  return name;
}

// The main interpreter is the last in the list.
uint64_t ObjectReader::Modules(uint64_t runtime) {
  constexpr int kMaxInterpreters = 64;
  uint64_t interpreter = memory_->Word(runtime + layout_.runtime_interpreters);
  for (int i = 0; i < kMaxInterpreters && interpreter != 0; ++i) {
    const uint64_t next = memory_->Word(interpreter + layout_.interpreter_next);
    if (next == 0) return memory_->Word(interpreter + layout_.interpreter_modules);
    interpreter = next;
  }
  return 0;
}

std::string ObjectReader::Text(uint64_t address) {
  const uint64_t length = std::min(memory_->Word(address + layout_.object_size), kMaxCharacters);
  const uint64_t state = memory_->Word(address + layout_.text_state) >> layout_.text_kind_bit;
  const uint32_t width = state & PYTHON_TEXT_WIDTH;
  if (width != 1 && width != 2 && width != 4) return "";
  uint64_t data =
      address + ((state & PYTHON_TEXT_ASCII) != 0 ? layout_.text_ascii : layout_.text_compact);
  if ((state & PYTHON_TEXT_COMPACT) == 0) data = memory_->Word(address + layout_.text_compact);
  const std::vector<uint8_t> bytes = Array<uint8_t>(data, length * width, kMaxBytes);
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint32_t character = 0;
    std::memcpy(&character, &bytes[at], width);
    AppendUtf8(character, &text);
  }
  return text;
}

std::vector<uint8_t> ObjectReader::Bytes(uint64_t address) {
  return Array<uint8_t>(address + layout_.bytes_data, memory_->Word(address + layout_.object_size),
                        kMaxBytes);
}

std::vector<uint64_t> ObjectReader::TupleItems(uint64_t address) {
  return Array<uint64_t>(address + layout_.tuple_items,
                         memory_->Word(address + layout_.object_size), kMaxItems);
}

std::vector<uint64_t> ObjectReader::DictValues(uint64_t address) {
  const uint64_t keys = memory_->Word(address + layout_.dict_keys);
  const uint64_t count = std::min(memory_->Word(keys + layout_.keys_count), kMaxItems);
  if (const uint64_t values = memory_->Word(address + layout_.dict_values); values != 0) {
    // An instance's, with shared keys. Later versions keep these in ways that are not followed.
    return Array<uint64_t>(values, minor_ < 11 ? count : 0, kMaxItems);
  }
  const Entries entries = EntriesOf(keys, kMaxItems);
  std::vector<uint64_t> values;
  for (size_t at = entries.words_each - 1; at < entries.words.size(); at += entries.words_each) {
    if (entries.words[at] != 0) values.push_back(entries.words[at]);
  }
  return values;
}

// After the count come an index and the entries.
ObjectReader::Entries ObjectReader::EntriesOf(uint64_t keys, uint64_t most) {
  const uint64_t count = std::min({memory_->Word(keys + layout_.keys_count), most, kMaxItems});
  KeysHead head{};
  if (!memory_->Read(keys, &head, sizeof head)) return {};
  uint64_t index_bytes = uint64_t{1} << (head.log2_index_bytes & 63);
  if (minor_ < 11) {
    const uint64_t slots = memory_->Word(keys + offsetof(KeysHead, log2_slots));
    index_bytes = slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
  }
  if (index_bytes > INT32_MAX / 2) return {};
  Entries entries{static_cast<int32_t>(layout_.keys_count + sizeof count + index_bytes),
                  minor_ >= 11 && head.only_strings != 0 ? 2U : 3U};
  entries.words = Array<uint64_t>(keys + entries.offset, count * entries.words_each, 3 * kMaxItems);
  return entries;
}

uint64_t ObjectReader::DictStamp(uint64_t address) {
  const uint64_t keys = memory_->Word(address + layout_.dict_keys);
  return absl::HashOf(keys, memory_->Word(keys + layout_.keys_count));
}

}  // namespace stepscope
