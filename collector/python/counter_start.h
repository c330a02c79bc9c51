#ifndef STEPSCOPE_COLLECTOR_PYTHON_COUNTER_START_H_
#define STEPSCOPE_COLLECTOR_PYTHON_COUNTER_START_H_

#include <optional>

#include "collector/python/counter.h"
#include "collector/python/running_loop.h"

namespace stepscope {

// A counter is found some passes into its loop, and most do not remember where they began. These
// read that from the loop's code.

// `counting` is the loop's iterator, or one inside it, that holds the count.
std::optional<Counter::Start> StartOfIterator(ObjectReader& reader, const RunningLoop& loop,
                                              uint64_t counting, bool is_wrapped);
// An int of the form `1`, `first` or `first + 1`, where the loop does not change the variable.
std::optional<Counter::Start> StartFrom(ObjectReader& reader, const RunningLoop& loop,
                                        const Expression& value);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_COUNTER_START_H_
