#ifndef STEPSCOPE_STEPS_PYTHON_PROCESS_STEP_CODES_H_
#define STEPSCOPE_STEPS_PYTHON_PROCESS_STEP_CODES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "collector/python/code_search.h"
#include "collector/python/stack_reader.h"
#include "steps/python/python_finder.h"

namespace stepscope {

// Finds one process's step code: on its stacks, in what the code there defines, and, until each
// name has been seen running, in its imported modules.
class ProcessStepCodes {
 public:
  ProcessStepCodes(PythonFinder* finder, PythonStackReader* stacks, int64_t now_ns)
      : finder_(finder), stacks_(stacks), start_ns_(now_ns) {}

  // A forked child has the same code at the same addresses.
  void CopyFrom(const ProcessStepCodes& parent);
  void OnStack(const PythonProcess& process, const PythonStack& stack, int64_t time_ns);
  // Does a few milliseconds' work at most. Returns when it wants to be called again.
  int64_t Search(const PythonProcess& process, int64_t now_ns);
  void DropFreed(const PythonProcess& process);

  // Whether the registers should be shared out anew.
  bool TakeChanged() { return std::exchange(changed_, false); }
  const std::vector<StepCodePtr>& in_order() const { return in_order_; }
  const StepCodes& by_address() const { return by_address_; }

 private:
  void ExamineStack(const PythonProcess& process, const PythonStack& stack);
  void Examine(ObjectReader& reader, const Interpreter& interpreter, const PythonCode& code);
  void Continue(const PythonProcess& process, CodeSearch& search, size_t max_objects);
  void Add(StepCodePtr code);
  bool AllSeenRunning() const;

  PythonFinder* finder_;
  PythonStackReader* stacks_;
  const int64_t start_ns_;
  bool is_copy_ = false;
  std::vector<StepCodePtr> in_order_;
  StepCodes by_address_;
  bool changed_ = false;

  absl::flat_hash_set<std::pair<uint64_t, uint32_t>> examined_;  // By address and fingerprint.
  ModuleWatcher modules_;
  CodeSearch search_;
  int64_t next_search_ns_ = 0;
  int64_t next_full_check_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_PROCESS_STEP_CODES_H_
