#ifndef STEPSCOPE_STEPS_NATIVE_STEP_FINDER_H_
#define STEPSCOPE_STEPS_NATIVE_STEP_FINDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "model/notice.h"
#include "steps/native/probe_plan.h"

namespace stepscope {

// Looks for the step functions in each module, once, and explains those that it has not found.
class StepFinder {
 public:
  explicit StepFinder(std::vector<StepSpec> specs) : specs_(std::move(specs)) {}

  // The rights must be the same in each call.
  std::shared_ptr<const ProbePlan> PlanFor(const ModulePtr& module, const Rights& rights);
  // Notes that a plan's functions have boundaries.
  void NoteArmed(const ProbePlan& plan);

  const std::vector<StepSpec>& specs() const { return specs_; }

  uint32_t armed_series() const { return armed_series_; }
  // The cause and the remedy, for a spec that has no probe. Can take a second.
  std::string Explain(const StepSpec& spec) const;
  // Why specs that do have probes may have too few steps, or too many.
  std::vector<Notice> Caveats() const;

 private:
  struct Known {
    std::weak_ptr<const Module> module;
    std::shared_ptr<const ProbePlan> plan;
  };

  bool IsArmed(const StepSpec& spec) const { return (armed_series_ >> spec.series & 1) != 0; }
  bool AllArmed() const;

  const std::vector<StepSpec> specs_;
  absl::flat_hash_map<uint64_t, Known> plans_;
  std::vector<ModulePtr> searched_;  // Kept for suggestions, while any spec is missing.
  std::map<uint32_t, std::string> refusals_;
  std::map<uint32_t, std::string> twins_;  // By series: another function with the same code.
  uint32_t armed_series_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_STEP_FINDER_H_
