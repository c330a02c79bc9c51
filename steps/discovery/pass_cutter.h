#ifndef STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_
#define STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "model/event.h"
#include "steps/discovery/history.h"
#include "steps/discovery/pass_signs.h"

namespace stepscope {

// Cuts one thread's time into the passes of one loop. A counter says how many passes have begun,
// and a landmark says when. Each boundary lies between the last observation of one pass and the
// first of the next:
//
//   time      10      20      30    33      40      50
//   seen      x       x       x     hit     x       outside
//   pass      4       6       6     7       7
//
// Passes 5 and 6 began between 10 and 20, so they are put at 12.5 and 17.5, each off by at
// most 7.5. Pass 7 began at 33 exactly, and ended with the loop at 45, give or take 5.
//
// With neither a counter nor a landmark, a pass begins where the thread is seen to have come round.
// A stretch in which more passes could hide is marked as uncounted.
class PassCutter {
 public:
  // The marks lack their thread and series.
  using Emit = std::function<void(StepMark)>;

  // `is_outside` says that the thread is known to be outside the loop at `start`.
  PassCutter(const Moment& start, bool is_outside)
      : previous_(start), earliest_(start), is_outside_(is_outside) {}

  // While set, a mark may lie before observations that have been added already.
  void set_backdating(bool backdating) { backdating_ = backdating; }
  // While set, a pass with no sample may be too short to be real.
  void set_drops_empty_passes(bool drops) { drops_empty_passes_ = drops; }

  void Add(const HistoryEntry& entry, const PassSigns& signs, const Emit& emit);
  // The thread is known to have left the loop by `noticed`.
  void Leave(const Moment& noticed, const PassSigns& signs, const Emit& emit);

  bool in_pass() const { return in_pass_; }
  const Moment& previous() const { return previous_; }
  int64_t stride() const { return count_ ? count_->stride : 1; }
  // The job's number for the first pass, if the thread was seen to enter the loop.
  std::optional<int64_t> first_number() const {
    return saw_entry_.value_or(false) ? first_number_ : std::nullopt;
  }

 private:
  // What one observation inside the loop says.
  struct Sign {
    const Observation* seen = nullptr;
    bool is_landmark = false;
    bool is_fetching = false;
    bool is_between_heads = false;  // No pass can have begun since the last observation.
    std::optional<PassCount> count;
    Landmark hit;  // If it is a landmark.
  };

  std::optional<PassCount> CountIn(const Sign& sign, const PassSigns& signs) const;
  bool IsAnotherRun(const Sign& sign, const PassSigns& signs) const;
  bool IsInSamePass(const Sign& hit, const PassSigns& signs) const;
  void Enter(const Sign& sign, const PassSigns& signs, const Emit& emit);
  void GoOn(const Sign& sign, const PassSigns& signs, const Emit& emit);
  // Marks go between the latest observation and `until`.
  void EndRun(const Moment& until, const Moment& noticed, const PassSigns& signs, const Emit& emit);
  // The last of them is the one that the sign is in.
  void Begin(int64_t passes, const Sign& sign, const PassSigns& signs, const Emit& emit);
  void Arrive(StepMark mark, const PassSigns& signs, const Emit& emit);
  void NoteBody(const HistoryEntry& entry, const Whereabouts& where);

  // A mark at this share of the way to `until`, for a boundary that lay before `noticed`.
  StepMark Sampled(double share, const Moment& until, const Moment& noticed,
                   bool is_earliest) const;
  int64_t GapUpTo(const Moment& at) const { return OwnNs(Between(earliest_, at)); }
  bool MayHidePass(const Moment& at, const PassSigns& signs) const;

  Moment previous_;  // The end of the latest observation.
  Moment earliest_;  // The latest moment at which the next pass had surely not begun.
  int64_t unsure_up_to_ = INT64_MAX;  // Later passes had not begun at `previous_` either.
  int64_t delay_ns_ = 0;
  bool is_outside_;
  std::optional<bool> saw_entry_;  // Known once the thread has been inside.
  std::optional<int64_t> first_number_;
  bool backdating_ = false;
  bool drops_empty_passes_ = false;
  // Since the latest observation that told the pass.
  bool was_armed_ = true;
  bool has_turned_ = false;
  bool has_reentered_ = false;

  bool in_pass_ = false;
  Moment pass_start_;
  std::optional<Landmark> began_by_;
  bool began_at_head_ = false;  // By a hit.
  bool is_real_ = false;        // The pass is known not to be the loop's last test.
  bool has_left_fetch_ = false;
  bool is_doubtful_ = false;        // It may be several.
  std::optional<PassCount> count_;  // The latest in this run of the loop.
  int64_t pass_ = 0;                // As that counts.
  std::optional<int64_t>
      passes_since_entry_;  // Until the first count of a run that it has entered.
  std::optional<int64_t> outer_number_;

  // Where passes spend their time, for those that only turns tell apart.
  struct Presence {
    int64_t passes = 0;
    int64_t latest_pass = -1;
  };
  absl::flat_hash_map<uint64_t, Presence> places_;
  int64_t pass_count_ = 0;
  int64_t usual_ns_ = 0;  // Of the present pass, in places that most passes have.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_PASS_CUTTER_H_
