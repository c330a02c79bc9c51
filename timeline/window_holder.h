#ifndef STEPSCOPE_TIMELINE_WINDOW_HOLDER_H_
#define STEPSCOPE_TIMELINE_WINDOW_HOLDER_H_

#include <cstdint>
#include <optional>

#include "model/event.h"
#include "timeline/work_tally.h"

namespace stepscope {

// Time windows follow the main thread of `pid`, and after its end the next one to run.
struct TimeWindows {
  uint32_t series = 0;
  int64_t length_ns = 0;
  int32_t pid = 0;
  // Nobody asked for them. They stop at another step, and go on once there has long been none. They
  // also leave a thread that only waits for one that works.
  bool give_way = false;
};

// Decides which thread, if any, has the time windows.
class WindowHolder {
 public:
  struct Move {
    std::optional<ThreadId> from;  // Its open window is to be dropped.
    ThreadId to;
  };

  explicit WindowHolder(const TimeWindows& windows) : windows_(windows) {}

  // Returns whether the thread has just taken the windows.
  bool OnThreadStart(const ThreadStart& start);
  void OnRename(const ThreadRename& rename) { work_.Rename(rename); }
  // Takes each sample first, and says whether the windows go to a thread that works.
  std::optional<Move> FollowWork(const Sample& sample, bool is_any_step_open);
  // Returns the moment from which the sample's thread has taken windows that nobody had.
  std::optional<Moment> TakeVacant(const Sample& sample, bool is_any_step_open);
  void OnThreadEnd(const ThreadEnd& end);
  // Returns the thread whose open window must give way to the step.
  std::optional<ThreadId> OnStepMark(int64_t time_ns);

  bool Is(const ThreadId& thread) const { return holder_ && holder_->tid == thread.tid; }

 private:
  bool has_given_way() const { return windows_.give_way && last_mark_ns_ != 0; }
  bool StepsGoOn(int64_t now_ns, bool is_any_step_open) const;
  std::optional<ThreadId> ChooseWorker(int64_t period_ns);

  const TimeWindows windows_;
  std::optional<ThreadId> holder_;
  bool has_main_thread_ = false;
  int64_t resume_ns_ = 0;  // Once nonzero, any thread of the process may take them over.
  int64_t last_mark_ns_ = 0;

  WorkTally work_;
  int64_t period_start_ns_ = 0;
  int idle_periods_ = 0;  // The holder's, in a row.
  int patience_ = 1;      // After so many, it loses the windows.
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_WINDOW_HOLDER_H_
