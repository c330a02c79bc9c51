#ifndef STEPSCOPE_TESTS_SUPPORT_SCRIPTED_RUN_H_
#define STEPSCOPE_TESTS_SUPPORT_SCRIPTED_RUN_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "proto/events.pb.h"

namespace stepscope {

// Makes the batches of a run from a script of what each thread does. Every thread has a clock of
// its own, in milliseconds. Stacks are Python functions of "job.py", written as "outer;inner". One
// of the standard library is written as "get@queue.py", and one of a package as
// "save@site-packages/a.py".
class ScriptedRun {
 public:
  static constexpr int32_t kMain = 100;

  explicit ScriptedRun(std::function<void(const v1::Batch&)> deliver);

  v1::Run& run() { return run_; }
  // Tells of a thread. Its fields may be changed until the next Seal.
  v1::Thread& AddThread(int32_t tid, int32_t pid, int32_t parent_pid = 0);

  // The thread begins at its creator's present time.
  void StartThread(int32_t tid, int32_t creator_tid);

  // A sample every 10 ms, or one wait. What is returned may be changed until the next call.
  v1::Sample& Do(int32_t tid, const std::string& stack, v1::Reason reason, double ms,
                 int32_t waker_tid = 0);
  v1::Sample& Do(const std::string& stack, v1::Reason reason, double ms, int32_t waker_tid = 0) {
    return Do(kMain, stack, reason, ms, waker_tid);
  }
  // Ends a step of the series "step" that holds all that the thread has done since the last. It
  // seals a batch about once a second.
  void EndStep(int32_t tid = kMain, v1::Boundary boundary = v1::BOUNDARY_EXACT);
  // Called for each step before it goes into a batch.
  void set_edit(std::function<void(v1::Step&)> edit) { edit_ = std::move(edit); }
  // Makes a gap of unknown passes of all that the thread has done since its last step.
  void LeaveUncounted(int32_t tid = kMain);
  // Likewise, with no gap: the time is known to be in no step.
  void LeaveOutsideSteps(int32_t tid = kMain);
  // Counts items of the series "step" over all that the thread has done since its last step.
  v1::ItemCount& CountItems(int32_t tid, uint64_t count);
  // Lists the thread's step as open, in the next batch.
  void LeaveOpen(int32_t tid = kMain);
  void Seal();
  void End(v1::RunEnd::Reason reason = v1::RunEnd::REASON_DETACHED);

 private:
  struct Clock {
    int32_t pid = 0;
    int64_t now_ns = 0;
    int64_t step_start_ns = 0;
    std::map<v1::Reason, int64_t> reasons;
    uint64_t sample_count = 0;
  };

  uint32_t NodeOf(const std::string& stack);

  const std::function<void(const v1::Batch&)> deliver_;
  std::function<void(v1::Step&)> edit_;
  v1::Run run_;
  v1::Batch batch_;
  std::map<std::string, uint32_t> nodes_;
  std::map<int32_t, Clock> clocks_;
  uint64_t sequence_ = 0;
  uint64_t index_ = 0;
  int64_t sealed_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_TESTS_SUPPORT_SCRIPTED_RUN_H_
