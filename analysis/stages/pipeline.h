#ifndef STEPSCOPE_ANALYSIS_STAGES_PIPELINE_H_
#define STEPSCOPE_ANALYSIS_STAGES_PIPELINE_H_

#include <optional>
#include <vector>

#include "analysis/stages/item_counts.h"
#include "analysis/stages/tally.h"

namespace stepscope {

// Diagnostic mode: follows a run as a pipeline of stages. It judges by about the last minute, so
// its memory is bounded and its verdict follows a long job.
class Pipeline {
 public:
  explicit Pipeline(const CodePaths* paths) : paths_(*paths) {}

  void Add(const v1::Batch& batch, const ThreadHistory& history, CodePaths::Reader& stacks);

  // Nothing while it is too early to tell.
  std::optional<v1::Finding> Verdict(bool has_ended) const;
  std::vector<CountingPlace> PlacesToCount() const;

 private:
  v1::Finding Judge() const;

  const CodePaths& paths_;
  v1::Run run_;
  StageTally tally_;
  int64_t since_ns_ = 0;
  int64_t now_ns_ = 0;
  int64_t attached_ns_ = INT64_MAX;
  std::optional<v1::Finding> earlier_;  // From the latest tally that had stages.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_STAGES_PIPELINE_H_
