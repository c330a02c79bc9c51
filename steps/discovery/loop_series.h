#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_SERIES_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_SERIES_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "model/event.h"
#include "steps/discovery/pass_cutter.h"
#include "steps/discovery/thread_loops.h"

namespace stepscope {

// A loop whose passes are steps, on every thread that runs it.
class LoopSeries {
 public:
  using Output = std::function<void(Event)>;

  // A loop that a user has named keeps even its shortest passes.
  LoopSeries(SiteId site, uint32_t series, bool is_pinned, Output output)
      : site_(site), series_(series), is_pinned_(is_pinned), output_(std::move(output)) {}

  // Cuts what a thread has done so far. Marks before `from_ns` are left out.
  void CutHistory(const ThreadLoops& thread, int64_t from_ns, LateMarks* late);
  // Takes the latest entry of the thread's history.
  void Add(const ThreadLoops& thread, const HistoryEntry& entry);
  void Leave(const ThreadLoops& thread, const Moment& noticed);
  void OnThreadEnd(int32_t tid) { cutters_.erase(tid); }
  // Drops its open passes, whose ends it will not see.
  void End();

  SiteId site() const { return site_; }
  uint32_t series() const { return series_; }
  bool is_pinned() const { return is_pinned_; }
  bool in_pass() const;
  int64_t marked_ns() const { return marked_ns_; }
  bool is_mostly_sampled() const { return sampled_count_ > exact_count_; }
  void set_period_ns(int64_t period_ns) { period_ns_ = period_ns; }

 private:
  struct Cutter {
    ThreadId thread;
    PassCutter passes;
  };

  Cutter& AddCutter(const ThreadId& thread, const Moment& start, bool is_outside);
  // A thread that has yet to time a pass is given the period of another in the same loop.
  PassSigns SignsOf(const LoopTally& tally);
  StepMark Complete(StepMark mark, const ThreadId& thread);

  const SiteId site_;
  const uint32_t series_;
  const bool is_pinned_;
  const Output output_;
  std::map<int32_t, Cutter> cutters_;  // By thread.
  int64_t period_ns_ = 0;              // The latest that any thread has shown.
  int64_t marked_ns_ = 0;
  int64_t exact_count_ = 0;
  int64_t sampled_count_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_SERIES_H_
