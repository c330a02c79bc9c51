#ifndef STEPSCOPE_ANALYSIS_RUN_STATE_H_
#define STEPSCOPE_ANALYSIS_RUN_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/between_steps.h"
#include "analysis/blocked_loop.h"
#include "analysis/cpu_shortage.h"
#include "analysis/gpu_use.h"
#include "analysis/memory_history.h"
#include "analysis/outcomes.h"
#include "analysis/pace_history.h"
#include "analysis/progress_watch.h"
#include "analysis/rank_windows.h"
#include "analysis/stages/pipeline.h"
#include "analysis/step_stream.h"
#include "analysis/worker_load.h"
#include "profile/code_paths.h"
#include "profile/quantiles.h"
#include "profile/thread_history.h"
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
    std::map<int32_t, PaceHistory> paces;  // By rank, of its latest process.
    int32_t launcher_pid = 0;              // The parent of those processes.
    StepLengths lengths;                   // Of whole steps.
    BetweenSteps between;
    BlockedLoop blocked_loop;
    WorkerLoad workers;
    Outcomes outcomes;
    StepNames names;
    // It rises wherever steps may be missing, which is at these times yet to come.
    uint64_t segment = 0;
    std::set<int64_t> gap_ends_ns;

    bool is_loop_or_call() const {
      return about.kind() != v1::Series::KIND_WINDOW && about.kind() != v1::Series::KIND_PROCESS;
    }
  };

  // Runs that are to be compared share their paths.
  explicit RunState(std::shared_ptr<CodePaths> paths, StepChooser is_chosen = nullptr)
      : paths_(std::move(paths)), is_chosen_(std::move(is_chosen)) {}

  // Takes the valid batches of one run, in order.
  void Add(const v1::Batch& batch);

  const v1::Run& run() const { return run_; }
  const v1::Summary& summary() const { return summary_; }
  int64_t now_ns() const { return now_ns_; }
  bool has_ended() const { return has_ended_; }
  const CodePaths& paths() const { return *paths_; }
  const ThreadHistory& history() const { return history_; }
  const ProgressWatch& watch() const { return watch_; }
  const CpuShortage& cpu_shortage() const { return cpu_shortage_; }
  const MemoryHistory& memory() const { return memory_; }
  const GpuUse& gpus() const { return gpus_; }
  // Null unless the run is diagnostic.
  const Pipeline* pipeline() const { return pipeline_.get(); }
  const std::vector<Series>& series() const { return series_; }
  // Under a launcher without a loop. It has only paces and their threads. See RankWindows.
  const Series& rank_seconds() const { return rank_seconds_; }
  // See Summary.main_series. Null if there are no steps.
  const Series* main_series() const;
  // Null if the run has none of that name.
  const Series* FindSeries(const std::string& name) const;
  // At the run's end, those whose threads go on in them. Oldest first, and no processes or windows.
  const std::vector<v1::OpenStep>& open_steps() const { return open_steps_; }
  Rank RankOf(int32_t tid) const;
  bool HasExited(int32_t pid) const;

 private:
  void AddGap(const v1::Gap& gap);
  void AddStep(const v1::Step& step, const v1::RunEnd& end);
  void AddRankWindows();
  void AddRestartedRanks();
  // Its parent, if that has the same rank.
  ThreadInfo WrapperOf(const v1::Thread& process) const;
  PaceHistory* PaceFor(Series& series, Rank rank, const v1::Step& step) const;
  bool GoesOn(const v1::Step& step, const v1::RunEnd& end) const;
  void AddOpenStep(const v1::OpenStep& step);
  Series* Find(const std::string& name);

  std::shared_ptr<CodePaths> paths_;
  StepChooser is_chosen_;
  v1::Run run_;
  v1::Summary summary_;
  int64_t now_ns_ = 0;
  bool has_ended_ = false;
  ThreadHistory history_;
  ProgressWatch watch_;
  CpuShortage cpu_shortage_;
  MemoryHistory memory_;
  GpuUse gpus_;
  std::unique_ptr<Pipeline> pipeline_;
  std::vector<Series> series_;
  RankWindows rank_windows_;
  Series rank_seconds_;
  std::vector<v1::OpenStep> open_steps_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_RUN_STATE_H_
