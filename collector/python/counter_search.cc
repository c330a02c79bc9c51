#include "collector/python/counter_search.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "collector/python/code_study.h"
#include "collector/python/counter_start.h"

namespace stepscope {
namespace {

using Kind = Counter::Kind;
using Fetch = Counter::Fetch;

constexpr int kMaxWrappers = 4;
constexpr size_t kMaxGuesses = 32;
constexpr size_t kMaxObjectsWithCounters = 48;

// Iterators that count for themselves, by their type's name. A field is a word after the header.
struct CountingType {
  const char* name;
  Kind kind;
  int field;
  Fetch fetch;
  bool starts_at_zero;
};
constexpr CountingType kCountingTypes[] = {
    {"enumerate", Kind::kRising, 0, Fetch::kRisesAfter, false},
    {"range_iterator", Kind::kRange, 0, Fetch::kUnclear, false},
    {"list_iterator", Kind::kSequence, 0, Fetch::kUnclear, true},
    {"tuple_iterator", Kind::kSequence, 0, Fetch::kUnclear, true},
    {"list", Kind::kIndexSlot, 0, Fetch::kUnclear, true},
    {"tuple", Kind::kIndexSlot, 0, Fetch::kUnclear, true},
    {"str", Kind::kIndexSlot, 0, Fetch::kUnclear, true},
    {"itertools.count", Kind::kRising, 0, Fetch::kUnclear, false},
    {"dict_keyiterator", Kind::kRemaining, 4, Fetch::kUnclear, true},
    {"dict_valueiterator", Kind::kRemaining, 4, Fetch::kUnclear, true},
    {"dict_itemiterator", Kind::kRemaining, 4, Fetch::kUnclear, true},
    {"set_iterator", Kind::kRemaining, 3, Fetch::kUnclear, true},
};
// PyTorch's DataLoader keeps its count in this attribute of its iterator.
constexpr char kFetchedAttribute[] = "_num_yielded";

// Words in the names of counters, the likeliest to be the job's step number first.
constexpr const char* kCounterWords[] = {"step",  "iter",    "batch",   "epoch", "idx",
                                         "index", "fetched", "yielded", "count"};

size_t RankOfName(const std::string& path) {
  const std::string name = absl::AsciiStrToLower(path.substr(path.rfind('.') + 1));
  // "account" and "discount" are no counts.
  const auto has = [&](absl::string_view word) {
    return word == "count" ? name.starts_with("count") || absl::StrContains(name, "_count")
                           : absl::StrContains(name, word);
  };
  return std::ranges::find_if(kCounterWords, has) - std::begin(kCounterWords);
}

std::optional<Counter> CounterOf(ObjectReader& reader, Kind kind, const Variable& variable) {
  if (variable.hops.size() > MAX_COUNTER_HOPS) return std::nullopt;
  if (kind >= Kind::kFetchedInt && reader.TypeName(variable.object) != "int") return std::nullopt;
  return Counter{.kind = kind,
                 .variable = variable,
                 .type = reader.memory().Word(variable.object + reader.layout().object_type)};
}

Variable Behind(ObjectReader& reader, const Variable& owner, int32_t offset) {
  return Variable{.object = reader.memory().Word(owner.object + offset), .hops = {offset}}.Within(
      owner);
}

std::optional<Counter> InIterator(ObjectReader& reader, const Variable& iterator, int wrappers);

void FindStart(ObjectReader& reader, const RunningLoop& loop, const Variable& iterator,
               Counter& counter) {
  const uint64_t counting = counter.variable.object;
  if (!counter.start && counter.generator_code == 0)
    counter.start = StartOfIterator(reader, loop, counting, counting != iterator.object);
}

// A generator counts if the loop that it stands in yields once in each pass, as tqdm's does.
std::optional<Counter> InGenerator(ObjectReader& reader, const Variable& generator, int wrappers) {
  const python_layout& layout = reader.layout();
  // From 3.11 the frame is part of the generator.
  const bool is_embedded = reader.minor() >= 11;
  const Variable owner =
      is_embedded ? generator : Behind(reader, generator, layout.generator_frame);
  const int32_t offset = is_embedded ? layout.generator_frame : 0;
  const uint64_t frame = owner.object + offset;
  const std::optional<CodeHead> code =
      reader.Code(reader.memory().Word(frame + layout.frame_code) & ~uint64_t{3});
  const std::optional<int32_t> unit = code ? UnitOfFrame(reader, *code, frame) : std::nullopt;
  const std::optional<Bytecode> bytecode = code ? reader.BytecodeOf(*code) : std::nullopt;
  if (!code || !unit || !bytecode) return std::nullopt;
  for (const Bytecode::Loop& loop : bytecode->Loops()) {
    const std::optional<int32_t> fetch_end = bytecode->FetchEnd(loop);
    if (*unit < loop.start || *unit > loop.back_jump || !fetch_end ||
        !bytecode->YieldsOnceInEachPass(loop)) {
      continue;
    }
    const RunningLoop running{&*code, &*bytecode, loop, frame};
    const auto from_outside = [&](Variable variable) {
      variable.hops[0] += offset;
      return variable.Within(owner);
    };
    const std::optional<Variable> inner = IteratorOf(reader, running);
    if (!inner) return std::nullopt;
    std::optional<Counter> counter = InIterator(reader, from_outside(*inner), wrappers + 1);
    if (!counter || counter->generator_code != 0) return counter;
    FindStart(reader, running, *inner, *counter);
    if (counter->start && counter->start->variable)
      counter->start->variable = from_outside(*counter->start->variable);
    counter->generator_code = code->address;
    counter->generator_head = loop.head;
    counter->generator_fetch_end = *fetch_end;
    return counter;
  }
  return std::nullopt;
}

// A sequence under enumerate counts as well, and knows its length and where it began.
std::optional<Counter> UnderEnumerate(ObjectReader& reader, const Variable& enumerate) {
  const Variable inner = Behind(reader, enumerate, reader.OffsetOfField(1));
  std::optional<Counter> counter = InIterator(reader, inner, kMaxWrappers);
  if (!counter || counter->kind != Kind::kSequence) return std::nullopt;
  const uint64_t index = reader.Field(inner.object, 0);
  counter->first_number = static_cast<int64_t>(reader.Field(enumerate.object, 0) - index);
  const bool stood_still = reader.Field(inner.object, 0) == index;
  return stood_still && counter->first_number > INT32_MIN && counter->first_number < INT32_MAX
             ? counter
             : std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): kMaxWrappers bounds it.
std::optional<Counter> InIterator(ObjectReader& reader, const Variable& iterator, int wrappers) {
  if (wrappers > kMaxWrappers) return std::nullopt;
  const std::string type = reader.TypeName(iterator.object);
  if (type == "enumerate" && wrappers < kMaxWrappers) {
    if (std::optional<Counter> counter = UnderEnumerate(reader, iterator)) return counter;
  }
  for (const CountingType& counting : kCountingTypes) {
    std::optional<Counter> counter =
        type == counting.name ? CounterOf(reader, counting.kind, iterator) : std::nullopt;
    if (!counter) continue;
    counter->field = counting.field;
    counter->fetch = counting.fetch;
    if (counting.starts_at_zero) counter->start.emplace();
    return counter;
  }
  if (type == "generator") return InGenerator(reader, iterator, wrappers);
  if (type == "itertools.islice") {
    // It takes one item for each that it gives, unless it has a step.
    if (reader.Field(iterator.object, 3) != 1) return std::nullopt;
    std::optional<Counter> counter = CounterOf(reader, Kind::kRising, iterator);
    if (counter) counter->field = 4;
    return counter;
  }
  if (type == "zip" || type == "map") {
    // Each has a tuple of iterators, and goes on working after the first has given its item.
    const Variable tuple = Behind(reader, iterator, reader.OffsetOfField(type == "zip" ? 1 : 0));
    std::optional<Counter> counter =
        InIterator(reader, Behind(reader, tuple, reader.layout().tuple_items), wrappers + 1);
    if (counter)
      counter->fetch = counter->fetch == Fetch::kUnclear ? Fetch::kRisesBefore : Fetch::kUnclear;
    return counter;
  }
  for (const Variable& attribute : Attributes(reader, iterator.object)) {
    if (attribute.name != kFetchedAttribute) continue;
    std::optional<Counter> counter =
        CounterOf(reader, Kind::kFetchedInt, attribute.Within(iterator));
    if (counter) counter->fetch = Fetch::kRisesAfter;
    if (counter) counter->start.emplace();
    return counter;
  }
  return std::nullopt;
}

// The variables, their attributes and theirs, the nearest first.
std::vector<Variable> WithAttributes(ObjectReader& reader, std::vector<Variable> variables) {
  size_t searched = 0;
  for (size_t begin = 0, depth = 0; depth < 2; ++depth) {
    const size_t end = variables.size();
    for (size_t i = begin; i < end && searched < kMaxObjectsWithCounters; ++i) {
      const std::vector<Variable> attributes = Attributes(reader, variables[i].object);
      searched += attributes.empty() ? 0 : 1;
      for (const Variable& attribute : attributes)
        variables.push_back(attribute.Within(variables[i]));
    }
    begin = end;
  }
  return variables;
}

std::vector<Variable> Scope(ObjectReader& reader, const RunningLoop& loop) {
  return (loop.code->flags & CodeHead::kFunction) != 0 ? Locals(reader, *loop.code, loop.frame)
                                                       : Globals(reader, loop.frame);
}

std::optional<Variable> VariableOf(ObjectReader& reader, const RunningLoop& loop,
                                   const Bytecode::Increment& increment) {
  const bool is_local = increment.store == OpcodeRole::kStoreLocal;
  const python_layout& layout = reader.layout();
  const std::vector<uint64_t> names = reader.TupleItems(reader.memory().Word(
      loop.code->address + (is_local ? layout.code_local_names : layout.code_names)));
  if (increment.name >= names.size()) return std::nullopt;
  const std::string name = reader.Text(names[increment.name]);
  const bool is_attribute = increment.store == OpcodeRole::kStoreAttribute;
  std::optional<Variable> found;
  for (Variable& variable : is_attribute ? WithAttributes(reader, Scope(reader, loop))
                            : is_local   ? Locals(reader, *loop.code, loop.frame)
                                         : Globals(reader, loop.frame)) {
    if (is_attribute ? !variable.name.ends_with("." + name) : variable.name != name) continue;
    // With two objects that have such an attribute, it is not known which the code means.
    if (found && found->object != variable.object) return std::nullopt;
    if (!found) found = std::move(variable);
  }
  return found;
}

void FindStart(ObjectReader& reader, const RunningLoop& loop, const Bytecode::Increment& increment,
               Counter& counter) {
  const auto assignment = loop.bytecode->AssignmentBefore(loop.loop, increment);
  const auto start = assignment ? StartFrom(reader, loop, assignment->value) : std::nullopt;
  // Any call before the loop may have changed an attribute again.
  if (start && assignment->is_in_each_run && increment.store != OpcodeRole::kStoreAttribute)
    counter.start = start;
  if (start && !start->variable) counter.initial_value = start->offset;
  // One that other code sets up, such as an attribute, is taken to rise from zero.
  if (!assignment && increment.sign > 0 && increment.store != OpcodeRole::kStoreLocal)
    counter.initial_value = 0;
}

}  // namespace

std::optional<int32_t> UnitOfFrame(ObjectReader& reader, const CodeHead& code, uint64_t frame) {
  const python_layout& layout = reader.layout();
  if ((reader.memory().Word(frame + layout.frame_code) & ~uint64_t{3}) != code.address)
    return std::nullopt;
  const uint64_t word = reader.memory().Word(frame + layout.frame_instruction);
  const int64_t unit = reader.minor() >= 11
                           ? static_cast<int64_t>(word - code.bytecode) / 2
                           : static_cast<int32_t>(word) >> (reader.minor() == 9 ? 1 : 0);
  if (unit < 0 || unit >= code.units) return std::nullopt;
  return static_cast<int32_t>(unit);
}

std::optional<Variable> IteratorOf(ObjectReader& reader, const RunningLoop& loop) {
  if (!loop.bytecode->FetchEnd(loop.loop)) return std::nullopt;
  return IteratorAt(reader, *loop.code, loop.frame, ForLoopsAround(*loop.bytecode, loop.loop));
}

std::optional<Counter> CounterInIterator(ObjectReader& reader, const RunningLoop& loop,
                                         const Variable& iterator) {
  // An enumerate may get another start in each run, which only its own index shows.
  bool may_shift = false;
  if (reader.TypeName(iterator.object) == "enumerate") {
    const auto start = StartOfIterator(reader, loop, iterator.object, /*is_wrapped=*/false);
    may_shift = !start || start->variable;
  }
  std::optional<Counter> counter = InIterator(reader, iterator, may_shift ? kMaxWrappers : 0);
  if (counter) FindStart(reader, loop, iterator, *counter);
  return counter;
}

std::optional<Counter> CounterInCode(ObjectReader& reader, const RunningLoop& loop) {
  std::optional<Counter> best;
  for (const Bytecode::Increment& increment : loop.bytecode->Increments(loop.loop)) {
    if (increment.constant) {
      const std::vector<uint64_t> constants = reader.TupleItems(loop.code->constants);
      if (*increment.constant >= constants.size() ||
          IntAt(reader, constants[*increment.constant]) != 1) {
        continue;
      }
    }
    const std::optional<Variable> variable = VariableOf(reader, loop, increment);
    const std::optional<Counter> counter =
        variable ? CounterOf(reader, Kind::kVariable, *variable) : std::nullopt;
    if (!counter || (best && RankOfName(best->variable.name) <= RankOfName(counter->variable.name)))
      continue;
    best = counter;
    best->sign = increment.sign;
    best->store_unit = increment.unit;
    best->is_raised_early = increment.unit - loop.loop.head < loop.loop.back_jump - increment.unit;
    FindStart(reader, loop, increment, *best);
  }
  return best;
}

// A running job frees the int that it replaces, unless that is 256 or less. If those readings were
// given up, a count that starts again in each epoch would win over the job's step number.
std::optional<IntReading> ReadInt(ObjectReader& owners, ObjectReader& live, uint64_t frame,
                                  const Variable& variable) {
  constexpr uint64_t kTagBits = 3;
  constexpr int kAttempts = 3;
  if (variable.hops.empty()) return std::nullopt;
  uint64_t slot = frame + variable.hops.front();
  for (const int32_t hop : variable.hops | std::views::drop(1))
    slot = (owners.memory().Word(slot) & ~kTagBits) + hop;
  uint64_t object = live.memory().Word(slot) & ~kTagBits;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const uint64_t type = live.memory().Word(object + live.layout().object_type);
    const std::optional<int64_t> value = IntAt(live, object);
    const uint64_t read_from = std::exchange(object, live.memory().Word(slot) & ~kTagBits);
    if (read_from == object) return value ? std::optional(IntReading{*value, type}) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<CounterGuess> GuessCounters(ObjectReader& owners, ObjectReader& live,
                                        const RunningLoop& loop,
                                        const std::optional<Variable>& iterator) {
  std::vector<Variable> variables = Scope(owners, loop);
  if (iterator) variables.insert(variables.begin(), *iterator);
  variables = WithAttributes(owners, std::move(variables));
  const auto rank = [](const Variable& variable) { return RankOfName(variable.name); };
  std::erase_if(variables, [&](const Variable& variable) {
    return rank(variable) == std::size(kCounterWords) || variable.hops.size() > MAX_COUNTER_HOPS;
  });
  std::ranges::stable_sort(variables, {}, rank);
  std::vector<CounterGuess> guesses;
  for (const Variable& variable : variables) {
    if (guesses.size() == kMaxGuesses) break;
    if (const std::optional<IntReading> reading = ReadInt(owners, live, loop.frame, variable)) {
      guesses.push_back({{.kind = Kind::kGuessedInt, .variable = variable, .type = reading->type},
                         reading->value});
    }
  }
  return guesses;
}

}  // namespace stepscope
