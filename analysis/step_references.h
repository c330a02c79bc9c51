#ifndef STEPSCOPE_ANALYSIS_STEP_REFERENCES_H_
#define STEPSCOPE_ANALYSIS_STEP_REFERENCES_H_

#include <span>
#include <string>

#include "proto/events.pb.h"
#include "render/step_names.h"

namespace stepscope {

// How the findings about one series point a user to its steps. It refers to what it is given.
class StepReferences {
 public:
  StepReferences(const v1::Run* run, const StepNames* names) : run_(*run), names_(*names) {}

  // What follows the word "step".
  std::string Of(const v1::StepNumber& step) const { return names_.Of(step); }
  // What follows "from step".
  std::string Range(const v1::StepNumber& first, const v1::StepNumber& last) const;
  // " Step 24 began at 14:03:07.412 UTC."
  std::string Began(const v1::StepNumber& step) const;

 private:
  const v1::Run& run_;
  const StepNames& names_;
};

// Fills the finding's step_indexes and step_numbers, in rising order.
void ListSteps(std::span<const v1::StepNumber> steps, v1::Finding* finding);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STEP_REFERENCES_H_
