#ifndef STEPSCOPE_COLLECTOR_PYTHON_COUNTER_SEARCH_H_
#define STEPSCOPE_COLLECTOR_PYTHON_COUNTER_SEARCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/python/counter.h"
#include "collector/python/python_stack.h"
#include "collector/python/running_loop.h"

namespace stepscope {

// These look at a running frame from outside. What they find is checked again at each reading.

// The unit that a frame has started last; nothing unless it runs this code.
std::optional<int32_t> UnitOfFrame(ObjectReader& reader, const CodeHead& code, uint64_t frame);

// Nothing for a `while`.
std::optional<Variable> IteratorOf(ObjectReader& reader, const RunningLoop& loop);

// The count in a loop's iterator, or in one that it takes each item from.
std::optional<Counter> CounterInIterator(ObjectReader& reader, const RunningLoop& loop,
                                         const Variable& iterator);
// A variable that each pass raises or lowers by one.
std::optional<Counter> CounterInCode(ObjectReader& reader, const RunningLoop& loop);

// An int variable's value. `owners` follows the way to it and may have a cache; `live` may not.
struct IntReading {
  int64_t value = 0;
  uint64_t type = 0;
};
std::optional<IntReading> ReadInt(ObjectReader& owners, ObjectReader& live, uint64_t frame,
                                  const Variable& variable);

struct CounterGuess {
  Counter counter;
  int64_t value = 0;  // When it was found.
};
// The ints near a loop whose names are those of counters, the likeliest first. They are its frame's
// locals, and attributes of those and of its iterator, two deep.
std::vector<CounterGuess> GuessCounters(ObjectReader& owners, ObjectReader& live,
                                        const RunningLoop& loop,
                                        const std::optional<Variable>& iterator);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_COUNTER_SEARCH_H_
