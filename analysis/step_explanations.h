#ifndef STEPSCOPE_ANALYSIS_STEP_EXPLANATIONS_H_
#define STEPSCOPE_ANALYSIS_STEP_EXPLANATIONS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/run_state.h"
#include "proto/findings.pb.h"

namespace stepscope {

// By index: the slowest steps of a series, and the first few that the reader has chosen. Each is
// held against the same usual step as in a finding.
std::map<uint64_t, v1::StepExplanation> ExplainSingleSteps(const RunState& state,
                                                           const RunState::Series& series);

// All the chosen steps together, against the usual ones among the rest. Nothing if none is whole.
std::optional<v1::StepExplanation> ExplainChosenSteps(const RunState& state,
                                                      const RunState::Series& series);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STEP_EXPLANATIONS_H_
