#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_TALLY_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_TALLY_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "steps/discovery/guess_tally.h"
#include "steps/discovery/history.h"
#include "steps/discovery/landmark_tally.h"
#include "steps/discovery/pass_signs.h"

namespace stepscope {

// Finds the value that has most of the weight, if one has, by Boyer and Moore's vote.
struct Vote {
  void Add(uint64_t candidate, int64_t ns);

  uint64_t value = 0;
  int64_t lead_ns = 0;
  int64_t time_ns = 0;  // At least this much was for it.
};

// What one thread has shown of one loop, or of the calls of one function.
class LoopTally {
 public:
  // A loop around it, or a function of the job's own.
  struct Outer {
    SiteId id = 0;
    bool is_foreign = false;  // Another package's code lies between the two, or holds one of them.
  };

  // `entry_is_seen` says that the thread was elsewhere before.
  LoopTally(const HistoryEntry& entry, size_t index, bool entry_is_seen);

  void Add(const HistoryEntry& entry, const Whereabouts& where);
  // The thread has ended another's wait.
  void OnWake() { ++wakes_; }
  void ForgetProbe(ProbeId probe) { landmarks_.Forget(probe); }

  SiteId id() const { return signs_.site; }
  const Place& place() const { return place_; }
  bool is_call() const { return place_.kind == Place::Kind::kFunction; }
  const std::vector<Outer>& outer() const { return outer_; }  // Outermost first.
  bool LiesIn(SiteId site) const;
  const PassSigns& signs() const { return signs_; }
  const LandmarkTally& landmarks() const { return landmarks_; }

  bool is_inside() const { return is_inside_; }
  bool is_recursive() const { return is_recursive_; }
  // A loop of the job's own coroutine, which an event loop runs.
  bool is_task() const { return is_task_; }
  // A generator's loop that only feeds another, or a coroutine's that many tasks run at once.
  bool is_shared() const { return feeds_loop_ || instance_changes_ > passes() / 2 + 2; }
  bool has_own_caller() const { return has_own_caller_; }
  // The thread has been seen to enter it, or to come round. A forked child has done neither.
  bool is_run_here() const { return entry_is_seen_ || passes() > 0; }

  int64_t first_ns() const { return first_ns_; }
  int64_t came_round_ns() const { return came_round_ns_; }  // For the first time.
  int64_t last_ns() const { return last_ns_; }
  int64_t moved_ns() const { return moved_ns_; }  // The latest that is no ongoing wait.
  int64_t pass_began_ns() const { return pass_began_ns_; }
  int64_t visit_began_ns() const { return visit_began_ns_; }
  int64_t counted_ns() const { return counted_ns_; }  // When a pass was last counted.
  const TimeSplit& time() const { return time_; }
  // Its time without a long wait in its first pass. A loop that joins workers has little else.
  int64_t repeating_ns() const;

  int64_t passes() const { return std::max(counted_passes_, turn_count_); }
  // Whether its period rests on a counter, a landmark, or samples that leave little doubt.
  bool is_countable() const { return signs_.period_ns != 0; }
  int64_t shortest_pass_ns() const;
  bool is_fast() const { return is_countable() && signs_.period_ns < shortest_pass_ns(); }
  // The period if it is countable, and else a rough one. Zero if it has not come round.
  int64_t rough_period_ns() const;
  int64_t visits() const { return visits_; }
  // How many passes it makes each time that it is entered, at least.
  double passes_in_a_visit() const;
  // How long its present run must have lasted, by its counter.
  int64_t run_so_far_ns() const;
  // Its time in the one sleep that it spends most time in.
  int64_t sleep_ns() const { return sleep_.time_ns; }
  // It does little but wait for time to pass.
  bool polls() const;

  // The native function that is called earliest in a pass, and the function of the job's own that
  // it spends most time in.
  ProbeId earliest_callee() const { return earliest_callee_; }
  const Vote& own_callee() const { return own_callee_; }

 private:
  struct Piece {
    int64_t ns = 0;
    int64_t passes = 0;
  };

  void Describe(const Path& path, size_t index);
  void AddTime(const HistoryEntry& entry, size_t index);
  // Returns whether a new pass has begun.
  bool AddCount(const Observation& seen, const PassCount& count, bool has_entered);
  void AddTurn(const Observation& seen);
  void AddPiece(const Moment& from, const Moment& to, int64_t passes);

  Place place_;
  std::vector<Outer> outer_;
  PassSigns signs_;
  LandmarkTally landmarks_;
  GuessTally guesses_;

  bool is_inside_ = false;
  bool entry_is_seen_;
  bool is_recursive_ = false;
  bool is_task_ = false;
  bool feeds_loop_ = false;
  bool has_own_caller_ = false;
  int64_t first_ns_;
  int64_t came_round_ns_ = INT64_MAX;
  int64_t last_ns_ = 0;
  int64_t moved_ns_ = 0;
  int64_t pass_began_ns_ = 0;
  int64_t visit_began_ns_ = 0;
  int64_t counted_ns_ = 0;
  TimeSplit time_;
  int64_t visits_ = 0;
  int64_t samples_ = 0;
  int64_t preemptions_ = 0;  // Among the samples.
  int64_t first_pass_blocked_ns_ = 0;

  std::deque<Piece> pieces_;  // The latest spans whose passes were counted.
  int64_t counted_passes_ = 0;
  std::optional<PassCount> count_;
  std::optional<Moment> count_rose_;
  int64_t longest_run_ = 0;
  int64_t instance_changes_ = 0;
  int uncounted_samples_ = 0;            // In a row.
  std::optional<Moment> last_landmark_;  // If it has been armed since.

  std::deque<int64_t> turn_gaps_ns_;
  int64_t waits_ = 0;
  int evenness_ = 0;  // See AddTurn.
  std::optional<Moment> last_turn_;
  int64_t turn_count_ = 0;

  Vote sleep_;  // By path.
  int64_t sleeps_ = 0;
  int64_t wakes_ = 0;
  bool calls_own_code_ = false;
  Vote own_callee_;
  ProbeId earliest_callee_ = 0;
  std::vector<uint32_t> earliest_orders_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_TALLY_H_
