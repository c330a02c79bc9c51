#ifndef STEPSCOPE_ANALYSIS_RANK_LATENESS_H_
#define STEPSCOPE_ANALYSIS_RANK_LATENESS_H_

#include <span>
#include <vector>

#include "analysis/aligned_paces.h"
#include "proto/findings.pb.h"

namespace stepscope {

// By how much a rank holds the others up in a mean step.
struct Lateness {
  const MeanStep* step = nullptr;
  double ns = 0;
  double others_step_ns = 0;
  // The others' steps show the wait. Otherwise they leave it out, and this rank's are longer.
  bool is_awaited = true;

  // Whether it is enough to name the rank.
  bool is_much() const;
};

// The latest of the ranks, and then those that are nearly as late. It refers to `steps`.
std::vector<Lateness> FindLateRanks(std::span<const MeanStep> steps);

struct PartExcess {
  const v1::Pace::Part* part = nullptr;
  double ns = 0;
};
// The part in which one of the ranks spends most time beyond what the others do.
PartExcess LargestExcess(const MeanStep& own, std::span<const MeanStep> steps);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_RANK_LATENESS_H_
