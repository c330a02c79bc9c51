#ifndef STEPSCOPE_TIMELINE_STEP_ACCOUNT_H_
#define STEPSCOPE_TIMELINE_STEP_ACCOUNT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "model/step.h"

namespace stepscope {

// Gathers the samples of one open step, and at its end divides its counted totals among functions:
//
//   CPU        among the CPU samples, by weight.
//   Blocked    each exact wait gets its own length; the sampled short waits share the rest.
//   Run queue  likewise; with no short wait, the CPU samples share the rest (mostly stolen time).
//              They also share the preemptions that have no stack of their own.
//
// Time that no sample can stand for goes to "[not sampled]", so self times always add up.
class StepAccount {
 public:
  // Further distinct stacks are counted as "[other functions]", as are the smallest functions.
  static constexpr size_t kMaxStacks = 16384;
  static constexpr size_t kMaxFunctions = 512;

  void AddOwn(const Sample& sample);
  // The part of a wait that lies before `step_start_ns` is left out.
  void AddOther(const Sample& sample, const std::string& thread_name, int64_t step_start_ns);

  // Fills in all of the step that comes from samples, given its times, but for the names of the
  // GIL's holders. `scope` is a stack that holds for the whole step; it may be null.
  void Settle(const Stack* scope, Step* step) const;

 private:
  struct Entry {
    StackPtr stack;
    Activity activity;
    Reason reason;
    Reason queue_reason;
    TimeSplit exact;
    TimeSplit sampled;
  };
  struct Other {
    OtherThread totals;
    absl::flat_hash_map<uint64_t, FunctionTime> leaves;
  };

  std::vector<OtherThread> BusiestOthers() const;

  std::vector<Entry> entries_;  // In order of arrival, which keeps the result reproducible.
  // By stack, the two reasons, whether it collects garbage, and the GIL's holder.
  absl::flat_hash_map<std::tuple<const Stack*, Reason, Reason, bool, int32_t>, size_t>
      entry_of_stack_;
  uint64_t sample_count_ = 0;
  std::map<Reason, int64_t> preempted_ns_;
  absl::flat_hash_map<int32_t, Other> others_;
  int64_t other_cpu_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_STEP_ACCOUNT_H_
