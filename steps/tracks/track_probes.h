#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_PROBES_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_PROBES_H_

#include <cstdint>
#include <optional>
#include <span>

#include "collector/probes/debug_registers.h"
#include "collector/python/python_processes.h"
#include "steps/python/watch_set.h"
#include "steps/tracks/tracked_code.h"
#include "steps/tracks/turns.h"

namespace stepscope {

// One process's debug registers for tracks: a breakpoint that shows their switches, and watchpoints
// on their steps' code.
class TrackProbes {
 public:
  struct Wish {
    bool tasks = false;
    bool greenlets = false;
    std::span<const TrackedCodePtr> codes;  // The most wanted first.
    bool has_steps = false;                 // Or candidates for them.
    bool has_open_steps = false;
    bool precedes_tracks = false;  // Their library has only just been loaded.
  };

  explicit TrackProbes(DebugRegisters* registers);

  // Looks for the function if it is not known yet. Returns whether it is.
  bool FindGreenlets(const PythonProcess& python);
  // `all` holds those of the wish.
  void Update(const PythonProcess& python, const Wish& wish, const TrackedCodes& all,
              int64_t now_ns);
  // What a hit is. Nothing if it is of another's register.
  std::optional<TrackLook::Kind> OnHit(const python_record& hit, int minor,
                                       const TrackedCodes& codes);

  void OnThreadStart(const TargetProcess& process, const TreeObserver::NewThread& thread);
  void OnThreadEnd(int32_t tid) { watches_.OnThreadEnd(tid); }
  // A stack has shown that the tasks are asyncio's.
  void OnAsyncioLoop() { has_seen_switch_ = true; }
  void OnHitsLost(int64_t until_ns, const TrackedCodes& codes);

  const Turns& turns() const { return turns_; }
  // Since when every switch has been seen. INT64_MAX if none has: another kind of loop may run.
  int64_t switches_seen_since_ns() const { return has_seen_switch_ ? probed_since_ns_ : INT64_MAX; }
  // Whether watchpoints have been left off for what they would do to copies.
  bool spares_copies() const { return spares_copies_; }
  double max_overhead() const { return registers_->max_overhead(); }
  // The latest in setting a register.
  const absl::Status& failure() const { return failure_; }

 private:
  struct SwitchFunction {
    uint64_t address = 0;  // Once it is known to lie in code.
    uint64_t found = 0;
    uint64_t modules_stamp = 0;  // When it was last looked for.
  };

  static void Find(const PythonProcess& python, uint64_t (*find)(ObjectReader&, uint64_t),
                   SwitchFunction& function);
  std::vector<Watchpoint> Plan(const Wish& wish, int32_t pid, int64_t now_ns);

  DebugRegisters* registers_;
  WatchSet watches_;
  Turns turns_;
  SwitchFunction await_;
  SwitchFunction greenlet_switch_;
  int64_t probed_since_ns_ = INT64_MAX;
  int64_t early_ns_ = 0;  // When it was set, if no track can have run before that.
  int64_t hits_lost_until_ns_ = 0;
  int64_t retry_ns_ = 0;
  bool has_seen_switch_ = false;
  bool has_steps_ = false;
  bool spares_copies_ = false;
  absl::Status failure_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_PROBES_H_
