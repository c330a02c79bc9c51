#include "collector/python/counter.h"

#include <algorithm>

namespace stepscope {
namespace {

// Beyond this, sums of counts could overflow. No loop gets there.
constexpr int64_t kLargestCount = int64_t{1} << 52;

bool IsPlausible(int64_t value) { return value > -kLargestCount && value < kLargestCount; }

int64_t FloorOf(int64_t value, int64_t step) {
  return value / step - (value % step != 0 && (value < 0) != (step < 0) ? 1 : 0);
}

// These two give `least` as the number of items fetched, and `number` for the next item.
//   up to 3.11   index, start, step, length
//   from 3.12    next value, step, number left
std::optional<PassCount> RangeCount(std::span<const int64_t> fields, int minor) {
  const int64_t step = fields[minor >= 12 ? 1 : 2];
  if (step == 0 || step > INT32_MAX || step < -INT32_MAX || !IsPlausible(fields[0]) ||
      !IsPlausible(fields[1])) {
    return std::nullopt;
  }
  PassCount count{.stride = step};
  const int64_t length = fields[minor >= 12 ? 2 : 3];
  if (minor >= 12) {
    count.least = FloorOf(fields[0], step);
    count.number = fields[0];
    if (IsPlausible(length)) count.last = count.least + length - 1;
    return count;
  }
  if (fields[0] < 0 || fields[0] > kLargestCount / std::abs(step)) return std::nullopt;
  count.least = fields[0];
  count.number = fields[1] + fields[0] * step;
  count.first = 0;
  if (IsPlausible(length)) count.last = length - 1;
  return count;
}

std::optional<PassCount> FetchedCount(const Counter& counter, std::span<const int64_t> fields,
                                      const counter_reading& reading, int minor) {
  if (counter.kind == Counter::Kind::kRange) return RangeCount(fields, minor);
  const std::optional<int64_t> value = counter.kind == Counter::Kind::kFetchedInt
                                           ? DecodeInt(minor, fields[0], fields[1])
                                           : fields[counter.field];
  if (!value || !IsPlausible(*value)) return std::nullopt;
  if (counter.kind == Counter::Kind::kRemaining) {
    // Its container's size comes second.
    if (!IsPlausible(fields[1])) return std::nullopt;
    const int64_t fetched = fields[1] - *value;
    return PassCount{.least = fetched, .number = fetched, .first = 0, .last = fields[1] - 1};
  }
  PassCount count{.least = *value, .number = *value + counter.first_number};
  const auto length = static_cast<int64_t>(reading.length);
  if (counter.kind == Counter::Kind::kSequence && length > 0 && IsPlausible(length))
    count.last = length - 1;
  return count;
}

std::optional<PassCount> VariableCount(const Counter& counter, std::span<const int64_t> fields,
                                       const Counter::Position& position, int minor) {
  const std::optional<int64_t> value = DecodeInt(minor, fields[0], fields[1]);
  if (!value || !IsPlausible(*value)) return std::nullopt;
  if (counter.kind == Counter::Kind::kGuessedInt)
    return PassCount{.counter = counter.id, .least = *value, .most = *value, .number = *value};
  // A pass is known by the value that it begins with.
  const int32_t unit = position.is_arriving ? -1 : position.stack->frames[position.frame].unit;
  const int64_t now = *value * counter.sign;
  const int64_t least = unit >= counter.store_unit ? now - 1 : now;
  return PassCount{.least = least,
                   .most = unit > counter.store_unit ? now - 1 : now,
                   .number = (least + (counter.is_raised_early ? 1 : 0)) * counter.sign,
                   .stride = counter.sign};
}

// Whether the item that the thread is fetching has been counted.
Counter::Fetch FetchAt(const Counter& counter, const Counter::Position& position) {
  using Fetch = Counter::Fetch;
  if (position.is_arriving) return Fetch::kRisesAfter;
  if (counter.generator_code != 0) {
    const auto inner = std::span(position.stack->frames).first(position.frame);
    const auto generator = std::ranges::find_if(inner, [&](const PythonFrame& frame) {
      return frame.code != nullptr && frame.code->head().address == counter.generator_code;
    });
    // Up to its own fetch, a generator is finishing the item before.
    if (generator == inner.end() || generator->unit < counter.generator_head ||
        generator->unit >= counter.generator_fetch_end) {
      return Fetch::kRisesBefore;
    }
  }
  // An iterator written in Python runs on for a moment after it has counted.
  if (counter.kind == Counter::Kind::kFetchedInt && !position.is_still) return Fetch::kUnclear;
  return counter.fetch;
}

}  // namespace

counter_path Counter::PathFrom(uint64_t frame, const python_layout& layout) const {
  const bool is_int = kind >= Kind::kFetchedInt;
  const int fields = is_int || kind == Kind::kSequence ? 2 : kind == Kind::kRange ? 4 : field + 1;
  const int header_words = (layout.object_size - layout.object_type) / 8;
  counter_path path{.root = frame,
                    .id = id,
                    .hop_count = static_cast<uint8_t>(variable.hops.size()),
                    .first_byte = static_cast<uint8_t>(layout.object_type),
                    .byte_count = static_cast<uint8_t>(8 * (header_words + std::max(fields, 2)))};
  if (kind == Kind::kSequence) {
    path.length_word = header_words + 1;
    path.length_offset = layout.object_size;
  }
  std::ranges::copy(variable.hops, path.hops);
  return path;
}

std::optional<PassCount> Counter::Read(const counter_reading& reading, const Position& position,
                                       int minor, const python_layout& layout) const {
  if (reading.words[0] != type || (variable.key != 0 && reading.key != variable.key))
    return std::nullopt;
  std::vector<int64_t> fields(reading.words + (layout.object_size - layout.object_type) / 8,
                              std::end(reading.words));
  if (kind == Kind::kVariable || kind == Kind::kGuessedInt)
    return VariableCount(*this, fields, position, minor);
  std::optional<PassCount> count = FetchedCount(*this, fields, reading, minor);
  if (!count) return count;
  count->instance = reading.owner;
  if (starts_at_zero) count->first = 0;
  const Fetch state = position.is_fetching ? FetchAt(*this, position) : Fetch::kRisesBefore;
  count->most = count->least - (state == Fetch::kRisesBefore ? 1 : 0);
  if (state != Fetch::kRisesAfter) {
    --count->least;
    count->number -= count->stride;
  }
  return count;
}

}  // namespace stepscope
