#ifndef STEPSCOPE_COLLECTOR_PYTHON_COUNTER_H_
#define STEPSCOPE_COLLECTOR_PYTHON_COUNTER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collector/bpf/records.h"
#include "collector/python/python_stack.h"
#include "collector/python/variables.h"
#include "model/pass_count.h"

namespace stepscope {

// Where one loop's count is kept, and how to turn a reading of it into the pass that the thread is
// in.
//
//   for i, batch in enumerate(loader):     enumerate's index is 7
//       train(batch)                       here, the thread is in pass 6
//                                          back at the `for`, it is fetching for pass 7
struct Counter {
  enum class Kind : uint8_t {
    kRising,     // `field` of an iterator holds the number of items fetched.
    kRemaining,  // It holds the number that are left.
    kSequence,   // A list's or a tuple's index.
    kIndexSlot,  // The same, in the frame's slot after the sequence.
    kRange,
    kFetchedInt,  // An int that holds the number of items fetched.
    kVariable,    // An int that the loop's code raises at `store_unit`.
    kGuessedInt,  // An int that has been seen to rise.
  };
  // What the count says while the loop is fetching an item.
  enum class Fetch : uint8_t {
    kRisesAfter,   // The item is not counted yet.
    kRisesBefore,  // It is.
    kUnclear,
  };

  // The value with which a run of the loop begins: the offset, plus the variable if there is one.
  // That is read with the count, since it may differ from run to run.
  struct Start {
    int64_t offset = 0;
    std::optional<Variable> variable;  // From the frame.
    uint64_t type = 0;
  };

  // Where the thread is. `frame` is the loop's, as an index in the stack.
  struct Position {
    const PythonStack* stack = nullptr;
    size_t frame = 0;
    bool is_fetching = false;
    bool is_arriving = false;  // The fetch has yet to begin.
    bool is_still = false;     // The thread is at a breakpoint, or waits for more than the GIL.
  };

  bool HasLength() const { return kind == Kind::kSequence || kind == Kind::kIndexSlot; }
  std::vector<counter_path> PathsFrom(uint64_t frame, const python_layout& layout) const;
  // Nothing if it has no reading, or that is of something else.
  std::optional<PassCount> Read(std::span<const counter_reading> readings, const Position& position,
                                int minor, const python_layout& layout) const;

  uint32_t id = 0;
  Kind kind = Kind::kRising;
  Variable variable;  // From the frame.
  uint64_t type = 0;  // Of its object.
  int field = 0;
  Fetch fetch = Fetch::kUnclear;
  std::optional<Start> start;
  // For a count that lies in a generator: its code, and the units of its own loop's fetch.
  uint64_t generator_code = 0;
  int32_t generator_head = 0;
  int32_t generator_fetch_end = 0;
  // For a sequence under enumerate, the number of its first item.
  int64_t first_number = 0;
  // For a variable.
  int sign = 1;
  int32_t store_unit = 0;
  std::optional<int64_t> initial_value;  // Before the first run of the loop.
  bool is_raised_early = false;          // The job's number for a pass is then the raised one.
};

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_PYTHON_COUNTER_H_
