#ifndef STEPSCOPE_STEPS_DISCOVERY_FOUND_LOOP_H_
#define STEPSCOPE_STEPS_DISCOVERY_FOUND_LOOP_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "collector/python/stack_reader.h"
#include "steps/boundary_source.h"
#include "steps/discovery/loop_search.h"
#include "steps/discovery/pass_cutter.h"

namespace stepscope {

// A loop that discovery has chosen. It cuts the passes of every thread that runs it, and sets a
// probe in each process as that is first seen there.
class FoundLoop {
 public:
  struct Context {
    Subscription* subscription;
    PythonStackReader* python;
    RawEvents* output;
  };

  FoundLoop(const Context& context, const Discovery& discovery, uint32_t series);
  ~FoundLoop();

  // Adds the marks for a thread's earlier sights from `from_ns` on. `measurement` may be null.
  void CutTrail(const ThreadId& thread, const LoopSearch::Thread& known, int64_t from_ns,
                const Measurement* measurement, LateMarks* late);
  void Use(int32_t tid, const Measurement& measurement);

  // The depth at which it is among `sites`, which are those of the sight.
  std::optional<size_t> DepthIn(std::span<const Site> sites) const;
  void OnSight(const ThreadId& thread, const Sight& sight, bool is_inside, const Turn& turn);
  // Returns whether it has just set its probe in the process.
  bool OnStack(const TargetProcess& process, int32_t tid, const CallTracker::Sighting& sighting,
               const PythonStack* python);

  // The process's source of exact arrivals, or null. Call TakeArrivals after using it.
  BoundarySource* ProbesOf(int32_t pid) const;
  // `before` is called ahead of each one's mark.
  void TakeArrivals(const std::function<void(const StepMark&)>& before);
  int64_t OnIdle(int64_t now_ns);

  void Leave(const ThreadId& thread, const Moment& at);
  void OnThreadEnd(const TargetProcess& process, int32_t tid);
  // Its code has gone from the process.
  void OnExec(const ThreadId& thread, const Moment& at);
  void RemoveProbes();
  // Ends its open passes.
  void Retire();

  bool has_open_pass() const;
  bool is_run_by(int32_t tid) const { return cutters_.contains(tid); }
  // Its hits have come to cost far more than was predicted.
  bool is_runaway() const { return spare_hits_ < 0; }
  const Site::Id& id() const { return id_; }
  uint32_t series() const { return spec_.series; }
  const std::string& name() const { return spec_.text; }
  const ThreadRank& rank() const { return rank_; }
  int64_t seen_ns() const { return seen_ns_; }

  uint32_t inner_series = 0;  // One bit for each loop that has been seen within it.

 private:
  struct Runner {
    ThreadId thread;
    PassCutter cutter;
    Moment last;
  };

  PassCutter::Emit EmitFor(const ThreadId& thread, LateMarks* late = nullptr);
  void OnPause(const WatchPause& pause);
  void Forget(int32_t pid);

  const Context context_;
  const Site::Id id_;
  const std::shared_ptr<Routine::Study> study_;
  const bool is_python_;
  const PassCutter::Loop loop_;
  const ThreadRank rank_;
  StepSpec spec_;
  bool may_probe_;
  bool has_said_sampled_ = false;
  int64_t seen_ns_ = 0;
  int64_t spare_hits_;
  int64_t refilled_ns_ = 0;
  RawEvents probe_output_;
  std::map<int32_t, std::unique_ptr<BoundarySource>> probes_;  // By process.
  std::map<int32_t, Runner> cutters_;                          // By thread.
  std::set<int32_t> paused_pids_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_FOUND_LOOP_H_
