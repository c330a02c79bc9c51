#ifndef STEPSCOPE_STEPS_TRACKS_THREAD_CLAIM_H_
#define STEPSCOPE_STEPS_TRACKS_THREAD_CLAIM_H_

#include <cstdint>
#include <optional>

#include "collector/python/python_stack.h"
#include "steps/loop_search.h"
#include "steps/tracks/track_look.h"

namespace stepscope {

// Keeps a thread from the search for loops while its steps are tasks' or requests.
class ThreadClaim {
 public:
  // `loops` may be null.
  ThreadClaim(const ThreadId& thread, LoopSearch* loops) : thread_(thread), loops_(loops) {}

  // A loop that may be chosen has suspended, or any site on a thread that has had steps.
  void OnSuspension(bool is_loop, int64_t time_ns);
  void OnStep(int64_t time_ns);
  // A job may fetch its data on an event loop, and then go on without one. The frames must have
  // been studied.
  void FollowEventLoop(const TrackLook& look);
  // Takes each look. With `hides`, the thread is hidden even if it is not claimed.
  void Update(int64_t time_ns, bool serves, bool hides);

  bool Holds(int64_t now_ns) const;
  bool has_event_loop() const { return loop_caller_.has_value(); }

 private:
  ThreadId thread_;
  LoopSearch* loops_;
  std::optional<FramePosition> loop_caller_;  // The call that runs its event loop.
  int64_t claimed_ns_ = 0;
  int64_t told_ns_ = 0;  // Of its latest step that the search knows of.
  bool serves_ = false;
  bool is_hidden_ = false;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_THREAD_CLAIM_H_
