#ifndef STEPSCOPE_ANALYSIS_STAGES_FIGURES_H_
#define STEPSCOPE_ANALYSIS_STAGES_FIGURES_H_

#include <set>
#include <vector>

#include "analysis/stages/group.h"
#include "proto/findings.pb.h"

namespace stepscope {

// A stage's figures, with what the verdict needs beside them.
struct MeasuredStage {
  v1::Stage stage;
  const StageGroup* group = nullptr;
  std::set<int32_t> pids;
  // For a stage of several threads: the share of the time in which at least one is at work.
  double share_at_work = 0;
  double busy_ns = 0;
  double cpu_ns = 0;  // With the GIL or without.
  double gil_held_ns = 0;
  double gil_wait_ns = 0;
  double gil_wait_for_cpu_ns = 0;  // The part of it in which the holder is taken to lack a CPU.
  v1::Reason io_reason = v1::REASON_UNSPECIFIED;  // The main one.
  int64_t first_ns = 0;                           // Of its work.
  bool is_seen_for_each_item = false;
};

// The time for which the pipeline has run: from when it had two stages to its latest work.
StageTally::Amount ActiveTime(const std::vector<StageGroup>& groups);

MeasuredStage Measure(const StageGroup& group, const StageEvidence& evidence, double active_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_FIGURES_H_
