#ifndef STEPSCOPE_ANALYSIS_STRAGGLERS_H_
#define STEPSCOPE_ANALYSIS_STRAGGLERS_H_

#include <vector>

#include "analysis/aligned_paces.h"
#include "proto/findings.pb.h"

namespace stepscope {

// The ranks that the others wait for: throughout, from some step on, or in single steps. Those that
// still hold them up come first. `aligned` is of the same paces.
std::vector<v1::Finding> FindStragglers(const Paces& paces, const AlignedPaces& aligned);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STRAGGLERS_H_
