#ifndef STEPSCOPE_ANALYSIS_PROGRESS_WATCH_H_
#define STEPSCOPE_ANALYSIS_PROGRESS_WATCH_H_

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "profile/code_paths.h"
#include "profile/thread_history.h"
#include "proto/events.pb.h"

namespace stepscope {

// So many of a stack's innermost frames are kept.
constexpr size_t kStackFrames = 48;

// Where a thread was last seen, and since when it has been there.
struct ThreadPosition {
  ThreadInfo thread;
  PathId path = 0;
  v1::Reason reason = v1::REASON_UNSPECIFIED;
  int64_t since_ns = 0;
  // Of its latest wait, while that goes on.
  v1::Wait wait;
  SharedStack stack;
  bool has_own_code = false;
  // Its steps.
  uint64_t step_count = 0;
  v1::StepNumber last_step;
  int64_t last_step_end_ns = 0;

  bool is_main() const { return thread->tid() == thread->pid(); }
};

// Watches whether a job gets anywhere. Spinning and polling in one place are not progress.
class ProgressWatch {
 public:
  void Add(const v1::Batch& batch, const ThreadHistory& history, CodePaths::Reader& stacks);
  void OnStep(const v1::Step& step, const v1::Series& series);

  // The time since which no thread has made progress.
  int64_t since_ns() const;
  // Among those that have come to an end.
  int64_t longest_pause_ns() const { return longest_pause_ns_; }
  // The threads that have been sampled and have not exited.
  const std::map<int32_t, ThreadPosition>& positions() const { return positions_; }
  // The latest processes that died by a signal or with an error.
  const std::deque<v1::Thread>& deaths() const { return deaths_; }

 private:
  struct Effort {
    int64_t last_ns = 0;
    double work_ns = 0;  // Fades with time.
    double moves = 0;
  };

  void AddSample(const v1::Sample& sample, int64_t time_ns, CodePaths::Reader& stacks,
                 ThreadPosition& position);
  void NoteProgress(int64_t time_ns);
  void Exert(ThreadPosition& position, int64_t time_ns, double work_ns, double moves);

  std::map<int32_t, ThreadPosition> positions_;
  std::map<int32_t, Effort> efforts_;
  std::deque<v1::Thread> deaths_;
  int64_t progress_ns_ = 0;
  int64_t longest_pause_ns_ = 0;
  int64_t heartbeat_ns_ = 0;  // The end of the latest discovered step of a thread that only ticks.
};

}  // namespace stepscope

#endif  // STEPSCOPE_ANALYSIS_PROGRESS_WATCH_H_
