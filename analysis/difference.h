#ifndef STEPSCOPE_ANALYSIS_DIFFERENCE_H_
#define STEPSCOPE_ANALYSIS_DIFFERENCE_H_

#include <string>

#include "absl/status/statusor.h"
#include "analysis/run_state.h"
#include "proto/findings.pb.h"

namespace stepscope {

struct NamedRun {
  const RunState& state;
  std::string name;  // For errors.
};

// Two runs of one program differ by nearly this much, for reasons that neither run shows.
inline constexpr double kExplainedChange = 0.05;

// Compares the mean steps of two runs that share their paths. With an empty `series` it takes the
// first run's main series. It fails if the second has no steps like those. A change beyond the
// noise and `explained_change` gets a finding.
absl::StatusOr<v1::Difference> CompareRuns(const NamedRun& before, const NamedRun& after,
                                           const std::string& series,
                                           double explained_change = kExplainedChange);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_DIFFERENCE_H_
