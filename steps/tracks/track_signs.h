#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_SIGNS_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_SIGNS_H_

#include <cstdint>

#include "base/clock.h"
#include "collector/observer.h"
#include "collector/process/target_process.h"
#include "steps/tracks/track_look.h"

namespace stepscope {

// Tells from one process's libraries and stacks whether it runs tasks or greenlets.
class TrackSigns {
 public:
  struct Thread {
    uint64_t first_frame = 0;
    bool runs_greenlets = false;
    bool is_in_event_loop = false;  // At its latest look.
  };

  void OnCodeChange(const TargetProcess& process, bool is_loaded_now, int64_t time_ns);
  void OnHit(const TrackLook& look, Thread& thread);
  void OnStack(const TrackLook& look, const stack_record& record, Thread& thread);
  // `native` is null for a hit.
  bool ShowsFirstGreenlet(const TrackLook& look, const NativeStack* native, Thread& thread) const;
  void OnGreenlet(Thread& thread) { thread.runs_greenlets = runs_greenlets_ = true; }
  // For an event loop whose tasks are of use.
  void OnEventLoop(int64_t time_ns);

  // These go by the time of the latest look, since a wait may show its stack only as it ends.
  bool ExpectsTasks() const { return seen_ns_ < tasks_expected_until_ns_; }
  bool ExpectsGreenlets() const { return seen_ns_ < greenlets_expected_until_ns_; }
  // Whether one of the libraries is being imported, so that its probe is due at any moment.
  bool HasJustLoaded(int64_t now_ns) const;

  bool has_greenlet_module() const { return has_greenlet_module_; }
  bool has_event_loop() const { return has_event_loop_; }
  bool has_seen_await() const { return has_seen_await_; }
  bool runs_greenlets() const { return runs_greenlets_; }

 private:
  bool has_asyncio_module_ = false;
  bool has_greenlet_module_ = false;
  bool has_event_loop_ = false;
  bool has_seen_await_ = false;
  bool runs_greenlets_ = false;
  int64_t tasks_expected_until_ns_ = 0;
  int64_t greenlets_expected_until_ns_ = 0;
  int64_t loaded_ns_ = 0;
  int64_t seen_ns_ = 0;
};

bool HasAsyncioFrame(const PythonStack& stack);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_SIGNS_H_
