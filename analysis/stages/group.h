#ifndef STEPSCOPE_ANALYSIS_STAGES_GROUP_H_
#define STEPSCOPE_ANALYSIS_STAGES_GROUP_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/stages/stage_samples.h"

namespace stepscope {

using StageSampleList = std::vector<const StageSample*>;

// The samples that make one stage.
struct StageGroup {
  std::string name;
  FunctionId function = 0;  // Zero if it is named otherwise.
  StageSampleList samples;
  std::set<int32_t> tids;
  // Its threads do other things too, so their number is not its concurrency.
  bool shares_threads = false;
  // It is seen to exchange items with others, and is not merely busy.
  bool is_linked = true;

  // For one that was asked for or named: its series.
  std::optional<uint32_t> series;
  // For a discovered one: the function whose loop it runs, or which is called for each item.
  FunctionId anchor = 0;

  void Add(const StageSample* sample) {
    samples.push_back(sample);
    tids.insert(sample->key.tid);
  }
  template <typename Filter>
  StageTally::Amount Sum(Filter filter) const {
    StageTally::Amount sum;
    for (const StageSample* sample : samples) {
      if (filter(*sample)) sum.Add(sample->amount);
    }
    return sum;
  }
};

// All that the stages of one tally are worked out from.
struct StageEvidence {
  const v1::Run& run;
  const StageTally& tally;
  const CodePaths& paths;
  const StageSamples& samples;
};

// The key with the largest weight, and that weight. A default key if there is none.
template <typename Key>
std::pair<Key, double> Heaviest(const std::map<Key, double>& weights) {
  std::pair<Key, double> best{};
  for (const auto& [key, weight] : weights) {
    if (weight > best.second) best = {key, weight};
  }
  return best;
}

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_GROUP_H_
