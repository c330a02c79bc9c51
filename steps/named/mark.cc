#include "steps/named/mark.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace stepscope {
namespace {

constexpr size_t kHeadBytes = 16;
constexpr size_t kFieldHeadBytes = 4;
constexpr size_t kMaxStepNameBytes = 128;
constexpr size_t kMaxTypeBytes = 128;
constexpr size_t kMaxMessageBytes = 1024;
constexpr size_t kMaxTextBytes = 4000;
constexpr size_t kMaxTextBytesOfAStep = 16 << 10;

template <typename Number>
Number Read(absl::string_view bytes) {
  Number number{};
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof number));
  return number;
}

void AddField(char tag, absl::string_view name, absl::string_view value, Mark& mark) {
  const auto add = [&](StepLabels::Attribute::Value content) {
    mark.labels.attributes.push_back(
        {ValidUtf8(name, StepLabels::kMaxNameBytes), std::move(content)});
  };
  switch (tag) {
    case 't':
      return add(ValidUtf8(value, kMaxTextBytes));
    case 'i':
      return add(Read<int64_t>(value));
    case 'f':
      return add(Read<double>(value));
    case 'b':
      return add(Read<uint64_t>(value) != 0);
    case 'c':
      return add(Read<uint64_t>(value));
    case 'n':
      mark.name = ValidUtf8(Printable(value), kMaxStepNameBytes);
      return;
    case 'x':
      mark.labels.exception_type = ValidUtf8(name, kMaxTypeBytes);
      mark.labels.exception_message = ValidUtf8(value, kMaxMessageBytes);
      return;
    case 'w':
      mark.wall_ns = std::max<int64_t>(Read<int64_t>(value), 0);
      return;
    case 'u':
      mark.cpu_ns = Read<int64_t>(value);
      return;
    default:
      return;
  }
}

size_t TextBytesOf(const StepLabels::Attribute& attribute) {
  const auto* text = std::get_if<std::string>(&attribute.value);
  return text == nullptr ? 0 : text->size();
}

}  // namespace

std::optional<Mark> Mark::Parse(std::span<const uint8_t> bytes) {
  absl::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (rest.size() < kHeadBytes || absl::string_view("BLEPX").find(rest[0]) == std::string::npos)
    return std::nullopt;
  Mark mark{.kind = static_cast<Kind>(rest[0]),
            .failed = (bytes[1] & 1) != 0,
            .interleaved = (bytes[1] & 2) != 0,
            .unannounced = (bytes[1] & 4) != 0,
            .token = Read<uint64_t>(rest.substr(8))};
  for (rest.remove_prefix(kHeadBytes); !rest.empty();) {
    if (rest.size() < kFieldHeadBytes) return std::nullopt;
    const size_t name_bytes = static_cast<uint8_t>(rest[1]);
    const size_t value_bytes = Read<uint16_t>(rest.substr(2));
    const size_t size = kFieldHeadBytes + name_bytes + value_bytes;
    if (size > rest.size()) return std::nullopt;
    AddField(rest[0], rest.substr(kFieldHeadBytes, name_bytes),
             rest.substr(kFieldHeadBytes + name_bytes, value_bytes), mark);
    rest.remove_prefix(size);
  }
  return mark;
}

bool MergeLabels(StepLabels more, StepLabels* labels) {
  if (!more.exception_type.empty() || !more.exception_message.empty()) {
    labels->exception_type = std::move(more.exception_type);
    labels->exception_message = std::move(more.exception_message);
  }
  auto& attributes = labels->attributes;
  bool all_fit = true;
  for (StepLabels::Attribute& added : more.attributes) {
    const auto known = std::ranges::find(attributes, added.name, &StepLabels::Attribute::name);
    size_t text_bytes = TextBytesOf(added);
    for (const auto& other : attributes)
      text_bytes += other.name == added.name ? 0 : TextBytesOf(other);
    if (text_bytes > kMaxTextBytesOfAStep ||
        (known == attributes.end() && attributes.size() >= StepLabels::kMaxAttributes)) {
      all_fit = false;
    } else if (known == attributes.end()) {
      attributes.push_back(std::move(added));
    } else if (auto* sum = std::get_if<uint64_t>(&known->value),
               *count = std::get_if<uint64_t>(&added.value);
               sum != nullptr && count != nullptr) {
      *sum += std::min(*count, UINT64_MAX - *sum);
    } else {
      known->value = std::move(added.value);
    }
  }
  return all_fit;
}

}  // namespace stepscope
