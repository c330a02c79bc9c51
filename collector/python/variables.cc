#include "collector/python/variables.h"

#include <algorithm>

namespace stepscope {
namespace {

constexpr int32_t kWord = 8;
constexpr uint64_t kTags = 3;
constexpr size_t kMaxAttributes = 256;
constexpr size_t kMaxLocals = 256;
// A `with` or a handler takes up to six slots beneath a loop.
constexpr int32_t kMaxStackSlots = 32;

// Of tp_flags.
constexpr uint64_t kInlineValues = 1 << 2;  // From 3.13.
constexpr uint64_t kManagedDict = 1 << 4;   // From 3.11.
constexpr uint64_t kHeapType = 1 << 9;
constexpr uint64_t kException = 1 << 30;

uint64_t TypeFlags(ObjectReader& reader, uint64_t object) {
  const python_layout& layout = reader.layout();
  return reader.memory().Word(reader.memory().Word(object + layout.object_type) +
                              layout.type_flags);
}

// Keys that instances share, with values in an array that begins `offset` from `base`. `hops` lead
// to `base`.
std::vector<Variable> SplitEntries(ObjectReader& reader, uint64_t keys, uint64_t base,
                                   const std::vector<int32_t>& hops, int32_t offset) {
  const ObjectReader::Entries entries = reader.EntriesOf(keys, kMaxAttributes);
  std::vector<Variable> variables;
  for (size_t at = 0; at < entries.words.size(); at += entries.words_each, offset += kWord) {
    const uint64_t object = reader.memory().Word(base + offset);
    if (object == 0) continue;
    variables.push_back({reader.Text(entries.words[at + entries.words_each - 2]), object, hops});
    variables.back().hops.push_back(offset);
  }
  return variables;
}

std::vector<Variable> EntriesBehind(ObjectReader& reader, uint64_t object, int32_t offset,
                                    size_t most) {
  const Variable dict{.object = reader.memory().Word(object + offset), .hops = {offset}};
  std::vector<Variable> variables = DictEntries(reader, dict.object, most);
  for (Variable& variable : variables) variable = variable.Within(dict);
  return variables;
}

}  // namespace

Variable Variable::Within(const Variable& owner) const {
  Variable whole{owner.name.empty() || name.empty() ? owner.name + name : owner.name + "." + name,
                 object, owner.hops, key};
  whole.hops.insert(whole.hops.end(), hops.begin(), hops.end());
  return whole;
}

std::vector<Variable> DictEntries(ObjectReader& reader, uint64_t dict, size_t most) {
  const python_layout& layout = reader.layout();
  if (dict == 0) return {};
  const uint64_t keys = reader.memory().Word(dict + layout.dict_keys);
  if (const uint64_t values = reader.memory().Word(dict + layout.dict_values); values != 0)
    return SplitEntries(reader, keys, values, {layout.dict_values},
                        reader.minor() >= 13 ? kWord : 0);
  const ObjectReader::Entries entries = reader.EntriesOf(keys, most);
  std::vector<Variable> variables;
  for (size_t at = entries.words_each - 1; at < entries.words.size(); at += entries.words_each) {
    const uint64_t key = entries.words[at - 1];
    if (entries.words[at] == 0) continue;
    variables.push_back({reader.Text(key),
                         entries.words[at],
                         {layout.dict_keys, entries.offset + static_cast<int32_t>(at) * kWord},
                         key});
  }
  return variables;
}

//   up to 3.10   a dict, at the type's tp_dictoffset
//   3.11         a dict three words before the object, or else values four words before it
//   3.12         three words before it, a dict or the values' address less one
//   from 3.13    values that follow the object while they are valid, or else a dict before it
std::vector<Variable> Attributes(ObjectReader& reader, uint64_t object) {
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  const uint64_t flags = TypeFlags(reader, object);
  if ((flags & kHeapType) == 0) return {};
  if (reader.minor() < 11 || (flags & kManagedDict) == 0) {
    const int64_t offset = reader.TypeOf(object).dict_offset;
    if (offset <= 0 || offset > INT16_MAX) return {};
    return EntriesBehind(reader, object, static_cast<int32_t>(offset), kMaxAttributes);
  }
  const uint64_t type = memory.Word(object + layout.object_type);
  const uint64_t keys = memory.Word(type + layout.type_shared_keys);
  // A free-threaded object has a longer header, and none for the collector before it.
  const int32_t dict_offset = layout.object_size > 2 * kWord ? -kWord : -3 * kWord;
  const uint64_t dict = memory.Word(object + dict_offset);
  if (reader.minor() == 11 && dict == 0)
    return SplitEntries(reader, keys, memory.Word(object - 4 * kWord), {-4 * kWord}, 0);
  if (reader.minor() == 12 && (dict & 1) != 0)
    return SplitEntries(reader, keys, dict & ~kTags, {dict_offset}, kTags + 1);
  if (reader.minor() >= 13 && (flags & kInlineValues) != 0) {
    const auto size = static_cast<int16_t>(memory.Word(type + layout.type_basic_size));
    // Bytes for the capacity, the size, whether they are embedded and whether they are valid.
    const bool are_valid = (memory.Word(object + size) >> 24 & 0xff) != 0;
    if (are_valid) return SplitEntries(reader, keys, object, {}, size + kWord);
  }
  return EntriesBehind(reader, object, dict_offset, kMaxAttributes);
}

std::vector<Variable> Locals(ObjectReader& reader, const CodeHead& code, uint64_t frame) {
  const python_layout& layout = reader.layout();
  const std::vector<uint64_t> names =
      reader.TupleItems(reader.memory().Word(code.address + layout.code_local_names));
  std::vector<Variable> variables;
  for (size_t slot = 0; slot < std::min(names.size(), kMaxLocals); ++slot) {
    const int32_t offset = layout.frame_locals + static_cast<int32_t>(slot) * kWord;
    Variable local{
        reader.Text(names[slot]), reader.memory().Word(frame + offset) & ~kTags, {offset}};
    if (local.object != 0 && reader.TypeName(local.object) == "cell") {
      local.object = reader.Field(local.object, 0);
      local.hops.push_back(reader.OffsetOfField(0));
    }
    if (local.object != 0) variables.push_back(std::move(local));
  }
  return variables;
}

std::vector<Variable> Globals(ObjectReader& reader, uint64_t frame) {
  return EntriesBehind(reader, frame, reader.layout().frame_namespace, kMaxGlobals);
}

// The stack's top is stale while the frame runs, but what lies beneath a loop stays as it is.
std::optional<Variable> IteratorAt(ObjectReader& reader, const CodeHead& code, uint64_t frame,
                                   size_t depth) {
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  const uint64_t bottom = reader.minor() < 11
                              ? memory.Word(frame + layout.frame_value_stack) - frame
                              : layout.frame_locals + uint64_t{static_cast<uint32_t>(memory.Word(
                                                          code.address + layout.code_slot_count))} *
                                                          kWord;
  if (bottom > INT16_MAX) return std::nullopt;
  for (int32_t slot = 0; slot < kMaxStackSlots; ++slot) {
    const int32_t offset = static_cast<int32_t>(bottom) + slot * kWord;
    const uint64_t word = memory.Word(frame + offset);
    const uint64_t object = word & ~kTags;
    if (object == 0 || IndexInSlot(word)) continue;
    if (reader.minor() >= 14) {
      // A `with` leaves its __exit__ and then its manager, which may be an iterator, as a file is.
      const std::string type = reader.TypeName(object);
      if (type == "function" || type == "method_descriptor") {
        ++slot;
        continue;
      }
    }
    const bool is_indexed =
        reader.minor() >= 15 && IndexInSlot(memory.Word(frame + offset + kWord));
    const bool is_iterator = (is_indexed || memory.Word(memory.Word(object + layout.object_type) +
                                                        layout.type_next) != 0) &&
                             (TypeFlags(reader, object) & kException) == 0;
    if (is_iterator && depth-- == 0) return Variable{.object = object, .hops = {offset}};
  }
  return std::nullopt;
}

std::optional<int64_t> IndexInSlot(uint64_t slot) {
  if ((slot & kTags) != kTags) return std::nullopt;
  return static_cast<int64_t>(slot) >> 2;
}

uint64_t Named(const std::vector<Variable>& variables, absl::string_view name) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found == variables.end() ? 0 : found->object;
}

uint64_t InModule(ObjectReader& reader, uint64_t module, absl::string_view name) {
  if (reader.TypeName(module) != "module") return 0;
  return Named(DictEntries(reader, reader.Field(module, 0), kMaxGlobals), name);
}

uint64_t UnderInternedName(ObjectReader& reader, uint64_t dict, uint64_t name) {
  const ObjectReader::Entries entries =
      reader.EntriesOf(reader.memory().Word(dict + reader.layout().dict_keys), kMaxGlobals);
  for (size_t at = entries.words_each - 1; at < entries.words.size(); at += entries.words_each) {
    if (entries.words[at - 1] == name) return entries.words[at];
  }
  return 0;
}

// A large program has thousands, so only the names of the right length are read.
uint64_t ModuleNamed(ObjectReader& reader, uint64_t runtime, absl::string_view name) {
  Memory& memory = reader.memory();
  const python_layout& layout = reader.layout();
  const ObjectReader::Entries entries =
      reader.EntriesOf(memory.Word(reader.Modules(runtime) + layout.dict_keys), UINT64_MAX);
  for (size_t at = entries.words_each - 1; at < entries.words.size(); at += entries.words_each) {
    const uint64_t key = entries.words[at - 1];
    if (memory.Word(key + layout.object_size) == name.size() && reader.Text(key) == name)
      return entries.words[at];
  }
  return 0;
}

std::optional<int64_t> DecodeInt(int minor, uint64_t size, uint64_t digits) {
  constexpr int kDigitBits = 30;
  const bool is_negative = minor >= 12 ? (size & 3) == 2 : static_cast<int64_t>(size) < 0;
  const uint64_t count = minor >= 12 ? size >> 3 : is_negative ? -size : size;
  if (count > 2) return std::nullopt;
  const auto value = static_cast<int64_t>((count >= 1 ? digits & UINT32_MAX : 0) +
                                          (count == 2 ? digits >> 32 << kDigitBits : 0));
  return is_negative ? -value : value;
}

std::optional<int64_t> IntAt(ObjectReader& reader, uint64_t object) {
  if (reader.TypeName(object) != "int") return std::nullopt;
  return DecodeInt(reader.minor(), reader.Field(object, 0), reader.Field(object, 1));
}

}  // namespace stepscope
