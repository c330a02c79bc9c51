#include "collector/python/counter.h"

#include <algorithm>

namespace stepscope {
namespace {

// Beyond this, sums of counts could overflow. No loop gets there.
constexpr int64_t kLargestCount = int64_t{1} << 52;

// Added to a counter's id, for the reading of its start.
constexpr uint32_t kStartId = 1U << 31;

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
  if (counter.HasLength() && length > 0 && IsPlausible(length)) count.last = length - 1;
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
  PassCount count{.least = least,
                  .most = unit > counter.store_unit ? now - 1 : now,
                  .number = (least + (counter.is_raised_early ? 1 : 0)) * counter.sign,
                  .stride = counter.sign};
  if (counter.initial_value) count.origin = *counter.initial_value * counter.sign;
  return count;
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

int HeaderWords(const python_layout& layout) {
  return (layout.object_size - layout.object_type) / 8;
}

counter_path PathTo(const Variable& variable, int fields, uint32_t id, uint64_t frame,
                    const python_layout& layout) {
  counter_path path{.root = frame,
                    .id = id,
                    .hop_count = static_cast<uint8_t>(variable.hops.size()),
                    .byte_count = static_cast<uint8_t>(8 * (HeaderWords(layout) + fields)),
                    .first_byte = layout.object_type};
  std::ranges::copy(variable.hops, path.hops);
  return path;
}

const counter_reading* ReadingOf(std::span<const counter_reading> readings, uint32_t id,
                                 const Variable& variable, uint64_t type) {
  const auto reading = std::ranges::find(readings, id, &counter_reading::id);
  const bool is_right = reading != readings.end() && reading->words[0] == type &&
                        (variable.key == 0 || reading->key == variable.key);
  return is_right ? &*reading : nullptr;
}

// It copies the slot before the sequence's too, since the first word cannot lead to a length.
counter_path PathToSlots(const Variable& sequence, uint32_t id, uint64_t frame,
                         const python_layout& layout) {
  counter_path path = PathTo(sequence, 0, id, frame, layout);
  --path.hop_count;
  path.first_byte = static_cast<int16_t>(sequence.hops.back() - 8);
  path.byte_count = 3 * 8;
  path.length_word = 1;
  path.length_offset = layout.object_size;
  return path;
}

// Makes a reading of those slots look like one of a sequence's iterator.
std::optional<counter_reading> AsIterator(std::span<const counter_reading> readings, uint32_t id,
                                          const python_layout& layout) {
  const auto found = std::ranges::find(readings, id, &counter_reading::id);
  const auto index = found == readings.end() ? std::nullopt : IndexInSlot(found->words[2]);
  if (!index) return std::nullopt;
  counter_reading reading{.id = id, .owner = found->words[1], .length = found->length};
  reading.words[HeaderWords(layout)] = *index;
  return reading;
}

std::optional<int64_t> StartValue(const Counter& counter, std::span<const counter_reading> readings,
                                  int minor, const python_layout& layout) {
  if (!counter.start) return std::nullopt;
  const Counter::Start& start = *counter.start;
  std::optional<int64_t> value = 0;
  if (start.variable) {
    const counter_reading* reading =
        ReadingOf(readings, counter.id | kStartId, *start.variable, start.type);
    if (reading == nullptr) return std::nullopt;
    const auto fields = std::span(reading->words).subspan(HeaderWords(layout));
    value = DecodeInt(minor, fields[0], fields[1]);
  }
  if (!value || !IsPlausible(*value + start.offset)) return std::nullopt;
  return *value + start.offset;
}

}  // namespace

std::vector<counter_path> Counter::PathsFrom(uint64_t frame, const python_layout& layout) const {
  if (kind == Kind::kIndexSlot) return {PathToSlots(variable, id, frame, layout)};
  constexpr int kFieldsOfAnInt = 2;
  const bool is_int = kind >= Kind::kFetchedInt;
  const int fields = is_int ? kFieldsOfAnInt : kind == Kind::kRange ? 4 : std::max(field + 1, 2);
  std::vector<counter_path> paths = {PathTo(variable, fields, id, frame, layout)};
  if (kind == Kind::kSequence) {
    paths[0].length_word = HeaderWords(layout) + 1;
    paths[0].length_offset = layout.object_size;
  }
  if (start && start->variable && start->variable->hops.size() <= MAX_COUNTER_HOPS)
    paths.push_back(PathTo(*start->variable, kFieldsOfAnInt, id | kStartId, frame, layout));
  return paths;
}

std::optional<PassCount> Counter::Read(std::span<const counter_reading> readings,
                                       const Position& position, int minor,
                                       const python_layout& layout) const {
  const auto slots = kind == Kind::kIndexSlot ? AsIterator(readings, id, layout) : std::nullopt;
  const counter_reading* reading = slots ? &*slots : ReadingOf(readings, id, variable, type);
  if (reading == nullptr) return std::nullopt;
  const std::vector<int64_t> fields(reading->words + HeaderWords(layout), std::end(reading->words));
  const bool is_variable = kind == Kind::kVariable || kind == Kind::kGuessedInt;
  std::optional<PassCount> count = is_variable ? VariableCount(*this, fields, position, minor)
                                               : FetchedCount(*this, fields, *reading, minor);
  if (!count) return count;
  if (const std::optional<int64_t> value = StartValue(*this, readings, minor, layout);
      value && !count->first) {
    // A start that lies ahead of the count has been changed by other code.
    const int64_t first = FloorOf(*value, count->stride);
    if (first <= std::max(count->least, count->most)) count->first = first;
  }
  if (is_variable) return count;
  count->instance = reading->owner;
  const Fetch state = position.is_fetching ? FetchAt(*this, position) : Fetch::kRisesBefore;
  count->most = count->least - (state == Fetch::kRisesBefore ? 1 : 0);
  if (state != Fetch::kRisesAfter) {
    --count->least;
    count->number -= count->stride;
  }
  return count;
}

}  // namespace stepscope
