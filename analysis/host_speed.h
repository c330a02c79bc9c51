#ifndef STEPSCOPE_ANALYSIS_HOST_SPEED_H_
#define STEPSCOPE_ANALYSIS_HOST_SPEED_H_

#include <optional>
#include <vector>

#include "analysis/step_totals.h"
#include "profile/code_paths.h"
#include "profile/time_breakdown.h"

namespace stepscope {

// On a shared host the same computing can take twice as long from one second to the next, with no
// wait that would show it. These tell how much longer it took in the second of two runs.
struct HostFactor {
  double best = 1;
  double low = 1;
  double high = 1;
  // Of the two runs' mean steps, by chance, once the host's speed is allowed for.
  double margin_ns = 0;
};

// By the gauge that is read with each sample. How much a job suffers when the gauge slows is learnt
// from the stretches within each run:
//
//                   gauge    a step
//   first run       500 ns    5.0 ms
//                   800 ns    8.0 ms     so this job slows as the gauge does,
//   second run      900 ns    9.9 ms     and would take 9.0 ms here: the code is 10% slower
//
// If neither run has stretches of different speeds, the job may suffer not at all or in full, and
// the best guess is whatever leaves least to the code. Nothing if the gauge was hardly read.
std::optional<HostFactor> HostFactorByGauge(const std::vector<StepBlock>& first,
                                            const std::vector<StepBlock>& second);

struct SampledWork {
  TimeBreakdown time;  // Only that of computing.
  double sample_count = 0;
};

// The functions that have kept their proportions tell the host's part too, since no host adds a
// function or doubles one's share.
struct UnchangedWork {
  double host_factor = 1;
  double margin_ns = 0;  // Of the changed functions' time in a step, by the chance in sampling.
  // It is spread over several functions, which an edit would hardly move alike.
  bool is_varied = false;
};

// Nothing unless some functions have changed so, and the others hold most of the time.
std::optional<UnchangedWork> FindUnchangedWork(const SampledWork& first, const SampledWork& second,
                                               const CodePaths& paths);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_HOST_SPEED_H_
