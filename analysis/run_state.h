#ifndef STEPSCOPE_ANALYSIS_RUN_STATE_H_
#define STEPSCOPE_ANALYSIS_RUN_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/code_paths.h"
#include "analysis/cpu_shortage.h"
#include "analysis/history.h"
#include "analysis/outcomes.h"
#include "analysis/stages/pipeline.h"
#include "analysis/standstill.h"
#include "analysis/step_stream.h"
#include "proto/events.pb.h"
#include "proto/report.pb.h"
#include "render/step_names.h"

namespace stepscope {

// All that is remembered of a run's batches. Its size is bounded.
class RunState {
 public:
  // Under a launcher, each rank's steps are a stream of their own.
  using Rank = std::optional<int32_t>;
  struct Series {
    v1::Series about;
    std::map<Rank, StepStream> streams;
    std::map<Rank, int32_t> latest_tids;
    Outcomes outcomes;
    StepNames names;
    // It rises wherever steps may be missing, which is at these times yet to come.
    uint64_t segment = 0;
    std::set<int64_t> gap_ends_ns;
  };

  // Runs that are to be compared share their paths.
  explicit RunState(std::shared_ptr<CodePaths> paths) : paths_(std::move(paths)) {}

  // Takes the valid batches of one run, in order.
  void Add(const v1::Batch& batch);

  const v1::Run& run() const { return run_; }
  const v1::Summary& summary() const { return summary_; }
  int64_t now_ns() const { return now_ns_; }
  bool has_ended() const { return has_ended_; }
  const CodePaths& paths() const { return *paths_; }
  const History& history() const { return history_; }
  const Standstill& standstill() const { return standstill_; }
  const CpuShortage& cpu_shortage() const { return cpu_shortage_; }
  // Null unless the run is diagnostic.
  const Pipeline* pipeline() const { return pipeline_.get(); }
  const std::vector<Series>& series() const { return series_; }
  // See Summary.main_series. Null if there are no steps.
  const Series* main_series() const;
  // At the run's end, those whose threads go on in them. Oldest first, and no processes or windows.
  const std::vector<v1::OpenStep>& open_steps() const { return open_steps_; }
  Rank RankOf(int32_t tid) const;

 private:
  void AddGap(const v1::Gap& gap);
  void AddStep(const v1::Step& step, const v1::RunEnd& end);
  bool GoesOn(const v1::Step& step, const v1::RunEnd& end) const;
  void AddOpenStep(const v1::OpenStep& step);
  Series* Find(const std::string& name);

  const std::shared_ptr<CodePaths> paths_;
  v1::Run run_;
  v1::Summary summary_;
  int64_t now_ns_ = 0;
  bool has_ended_ = false;
  History history_;
  Standstill standstill_;
  CpuShortage cpu_shortage_;
  std::unique_ptr<Pipeline> pipeline_;
  std::vector<Series> series_;
  std::vector<v1::OpenStep> open_steps_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_RUN_STATE_H_
