#ifndef STEPSCOPE_MODEL_PASS_COUNT_H_
#define STEPSCOPE_MODEL_PASS_COUNT_H_

#include <cstdint>
#include <optional>

namespace stepscope {

// What a loop's counter said at one instant. Passes are numbered as the counter goes, so only their
// differences mean anything, unless `first` is known.
struct PassCount {
  int64_t NumberOf(int64_t pass) const { return number + (pass - least) * stride; }

  // Tells a loop's counters apart. Zero is one that the loop's own code shows to count its passes:
  // its iterator, or a variable that each pass raises by one. Any other has only been seen to rise.
  uint32_t counter = 0;
  uint64_t instance = 0;  // A change shows that the loop has been entered again.
  // The pass that the thread is in. They differ while the counter is about to move.
  int64_t least = 0;
  int64_t most = 0;
  // The job's own number for the pass `least`, and how much that grows in each pass.
  int64_t number = 0;
  int64_t stride = 1;
  std::optional<int64_t> first;
  std::optional<int64_t> last;  // Unless the loop is left early.
  // The first pass of the loop's first run, for a counter that may go on from run to run.
  std::optional<int64_t> origin;
};

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_PASS_COUNT_H_
