#ifndef STEPSCOPE_ANALYSIS_STAGES_ITEM_COUNTS_H_
#define STEPSCOPE_ANALYSIS_STAGES_ITEM_COUNTS_H_

#include <optional>
#include <string>

#include "analysis/stages/group.h"

namespace stepscope {

// A place that each item of a discovered stage passes once.
struct CountingPlace {
  std::string counter;  // As in ItemCount.
  v1::Place place;      // With no line, it is the function's entry.
  bool is_python = false;
  bool around_line = false;  // It is the loop that has the line.
};

std::optional<CountingPlace> PlaceToCount(const StageGroup& group, const CodePaths& paths);

// What has been counted of a stage.
struct CountedItems {
  StageTally::Amount items;  // Its `ns` is the time of the steps, if the items are steps.
  // Samples with more counters than this are from the time in which it was counted.
  std::optional<uint32_t> ordinal;
  bool misses_steps = false;  // There were sampled ones before or after.
};
CountedItems ItemsOf(const StageGroup& group, const StageEvidence& evidence);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_ITEM_COUNTS_H_
