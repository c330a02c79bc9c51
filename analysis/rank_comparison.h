#ifndef STEPSCOPE_ANALYSIS_RANK_COMPARISON_H_
#define STEPSCOPE_ANALYSIS_RANK_COMPARISON_H_

#include <span>
#include <vector>

#include "proto/findings.pb.h"

namespace stepscope {

struct ComparedRanks {
  std::vector<v1::Finding> findings;  // The most important first.
  v1::RankComparison comparison;
};

// Compares the ranks of one attempt of a job: which one the others wait for, and which one is
// elsewhere when they are stuck. A rank that several runs record has several paces, of which the
// latest news comes last. Those without a rank do not count.
ComparedRanks CompareRanks(std::span<const v1::Pace> all);

// In a run's first seconds a hiccup is a large share of all time. So while the run goes on, a
// straggler raises no event until it has cost a second.
bool IsTooSmallForAnEvent(const v1::Finding& finding);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_RANK_COMPARISON_H_
