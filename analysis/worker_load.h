#ifndef STEPSCOPE_ANALYSIS_WORKER_LOAD_H_
#define STEPSCOPE_ANALYSIS_WORKER_LOAD_H_

#include <cstdint>
#include <map>
#include <string>

#include "profile/explanation.h"
#include "profile/step_breakdown.h"
#include "profile/thread_history.h"
#include "proto/events.pb.h"

namespace stepscope {

// How busy the threads are that the steps of one series wait for.
class WorkerLoad {
 public:
  void Add(const v1::Step& step, const StepBreakdown& breakdown, const ThreadHistory& history);

  // Sentences on whether more workers would help. Empty unless the steps wait for workers.
  std::string Verdict(const Explanation& wait, const CodePaths& paths) const;

 private:
  struct Worker {
    bool is_process = false;
    double awaited_ns = 0;
    double seen_ns = 0;
    double idle_ns = 0;
  };

  // Of the idlest among those that do a fair part of the work.
  double IdleShare(bool of_processes) const;

  std::map<int32_t, Worker> workers_;
  double wall_ns_ = 0;
  double cpu_ns_ = 0;  // Of all threads, during the steps.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_WORKER_LOAD_H_
