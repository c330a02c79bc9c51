#ifndef STEPSCOPE_STEPS_TRACKS_PROCESS_TRACKS_H_
#define STEPSCOPE_STEPS_TRACKS_PROCESS_TRACKS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "collector/observer.h"
#include "collector/observer_context.h"
#include "steps/loop_search.h"
#include "steps/tracks/server_threads.h"
#include "steps/tracks/task_census.h"
#include "steps/tracks/thread_claim.h"
#include "steps/tracks/track_calls.h"
#include "steps/tracks/track_follower.h"
#include "steps/tracks/track_notices.h"
#include "steps/tracks/track_probes.h"
#include "steps/tracks/track_signs.h"
#include "steps/tracks/work_choice.h"

namespace stepscope {

// What all the processes of a run share. It outlives them.
struct TrackRun {
  ObserverContext context;
  LoopSearch* loops = nullptr;  // May be null, unless the next is set.
  bool discovers = false;
  uint32_t sampled_series = 0;  // Those that may have no watchpoint.
  uint64_t next_track = kFirstTrack;
  ServerThreads servers;
  WorkChoice choice;
  TrackNotices notices;
  std::function<Rival(const ThreadId&)> rival_of;
};

// Follows the tasks, greenlets and requests of one Python process. It does next to nothing until a
// stack shows an event loop, a greenlet or a listening socket.
class ProcessTracks {
 public:
  ProcessTracks(const TargetProcess* target, TrackRun* run);

  void OnThreadStart(const TreeObserver::NewThread& thread);
  // `exit` is when it has returned from its first function, if it has.
  void OnThreadEnd(int32_t tid, const std::optional<Moment>& exit);
  void OnExec(int32_t tid, const Moment& at);
  void OnCodeChange(bool is_loaded_now, int64_t time_ns) {
    signs_.OnCodeChange(*target_, is_loaded_now, time_ns);
  }
  void OnNamedCode(const PythonProcess& python, std::span<const StepCodePtr> codes);
  void OnWatch(const PythonProcess& python, std::span<const uint8_t> bytes);
  void OnStack(const PythonProcess& python, int32_t tid, const StackObservation& seen);
  void OnWaitEnd(int32_t tid, const Moment& end);
  void OnNamedStep(int64_t time_ns) { named_step_ns_ = time_ns; }
  void OnHitsLost(int64_t until_ns) { probes_.OnHitsLost(until_ns, codes_); }
  void OnIdle(const PythonProcess& python, int64_t now_ns);
  // Removes the probes. Threads' ends may follow.
  void Finish(const PythonProcess* python, int64_t now_ns);

  // Whether a library has just been loaded whose probe should not wait for the next round.
  bool is_expecting(int64_t now_ns) const { return signs_.HasJustLoaded(now_ns); }
  // Whether the thread has steps from here, or is expected to.
  bool Claims(int32_t tid, int64_t now_ns) const;
  // Whether its code has lately marked steps of its own. None are then searched for.
  bool NamesSteps(int64_t now_ns) const;

 private:
  struct Thread {
    TrackFollower follower;
    TrackCalls calls;
    ThreadClaim claim;
    TrackSigns::Thread signs;
    uint64_t running_track = 0;
    bool is_outranked = false;  // Another thread's loop is the job's.
    int64_t ranked_ns = 0;
  };

  Thread* Find(int32_t tid);
  void NoteGreenlets(const PythonProcess& python, Thread& thread, const TrackLook& look,
                     const NativeStack* native);
  void TakeNamedCode(const PythonProcess& python);
  void Look(const PythonProcess& python, int32_t tid, Thread& thread, TrackLook& look);
  // Counters tell passes apart where a loop has no watchpoint.
  void FollowCounters(int32_t tid, const TrackLook& look);
  // Returns whether the look has any site.
  bool Propose(const PythonProcess& python, int32_t tid, Thread& thread, const TrackLook& look);
  void Track(const PythonProcess& python, const PythonCode& code, const WorkSite& site);
  void Emit(int32_t tid, StepMark mark, const TrackedCode& code, int64_t length_ns);
  void Emit(int32_t tid, TrackSwitch change, const PythonStack* stack);
  void CheckCalls(const PythonProcess& python, int64_t now_ns);
  void UpdateProbes(const PythonProcess& python, int64_t now_ns);
  RegisterClaim ClaimOf(const TrackedCode& code, int64_t now_ns) const;
  bool IsStale(const PythonProcess& python, TrackedCode& code, int64_t now_ns) const;
  void TellOfRest(const TrackCalls::Turn& turn, int64_t end_ns);
  std::optional<uint32_t> SeriesOf(const TrackedCode& code) const;

  const TargetProcess* target_;
  TrackRun* run_;
  std::map<int32_t, Thread> threads_;
  std::vector<StepCodePtr> named_;
  TrackedCodes codes_;
  TrackProbes probes_;
  WorkSites sites_;
  TaskCensus census_;
  RawStack suspended_;
  TrackSigns signs_;
  int64_t named_step_ns_ = 0;
  int64_t checked_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_PROCESS_TRACKS_H_
