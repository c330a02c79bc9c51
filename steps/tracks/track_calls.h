#ifndef STEPSCOPE_STEPS_TRACKS_TRACK_CALLS_H_
#define STEPSCOPE_STEPS_TRACKS_TRACK_CALLS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "collector/python/repeat_filter.h"
#include "steps/tracks/track_look.h"
#include "steps/tracks/tracked_code.h"

namespace stepscope {

// Turns one thread's looks into the step marks of its tracks, and of the thread itself. Pure.
//
// A call is known by its frame. When a task is gone without having suspended, it has most likely
// ended, but it may have yielded. So its steps get an end that counts only once Check finds their
// frames gone. Check also finds the tracks that an exception has ended while they were suspended.
class TrackCalls {
 public:
  // `length_ns` is that of the step which the mark ends, or else negative.
  using Emit = std::function<void(StepMark mark, const TrackedCode& code, int64_t length_ns)>;
  using IsLive = absl::FunctionRef<bool(uint64_t frame, const CodeHead& code)>;

  // The time in which steps may begin.
  struct Turn {
    int64_t from_ns = 0;
    int64_t until_ns = INT64_MAX;
  };

  // `start_ns` is zero for a thread that may be inside calls already.
  TrackCalls(int64_t start_ns, Emit emit) : emit_(std::move(emit)), thread_seen_ns_(start_ns) {}

  void OnLook(const TrackLook& look, const TrackedCodes& codes, const Turn& turn);
  // For a look that nobody has use for. Its frames may be found later, and are not new then.
  void Skip() { thread_seen_ns_ = 0; }
  // All looks up to the call before must have been shown. Returns whether a track with an open step
  // has turned out to have been suspended unseen.
  bool Check(int64_t now_ns, IsLive is_live);
  // Passes cannot be told apart from now on. Open calls go on.
  void DropPasses(const Moment& at);
  // These three are for when no more looks will come: the thread has returned from all its calls,
  // it runs another program, or it is no longer seen. Steps that the last leaves open end with the
  // thread.
  void OnReturn(const TrackLook& last);
  void Abandon(const Moment& at);
  void Settle();

  bool has_open_steps() const;

 private:
  // For a loop, its run in one frame.
  struct Call {
    TrackedCodePtr code;
    PythonCodePtr frame_code;  // The caller's for a --loop on a function, as is the next.
    FramePosition position;
    FramePosition caller;
    std::optional<int64_t> began_ns;  // Of its open step.
    bool is_in_body = false;          // The pass has been seen beyond the loop's head.
    bool is_idle = false;             // It waits for a request.
    bool has_request = false;         // It has woken up from that, or has since come round.
    int64_t began_cpu_ns = 0;
    uint64_t entry_pc = 0;
    std::optional<int32_t> arrived_from;  // The frame's unit for a moment after an arrival.
    std::optional<CallerPass> pass;       // Of its loop or its caller's, as of the look before.
    uint64_t first_wait = 0;              // The place of the step's first suspension.
  };

  struct Track {
    TrackKind kind = TrackKind::kThread;
    std::vector<Call> calls;  // Outermost first.
    PythonCodePtr root_code;
    uint64_t root = 0;
    std::optional<StepMark> left;  // Its steps' end, unless it turns out to be alive.
    int live_checks = 0;
    int64_t live_ns = 0;
    int64_t dead_ns = 0;  // When a check found these many of its calls alive, and the next gone.
    size_t live_calls = 0;
  };

  // A look, and the frames in it that are of one track.
  struct View {
    const TrackLook& look;
    uint64_t id;
    Track& track;
    size_t first_frame;
    size_t end_frame;
    bool may_begin;
    bool may_guess;
    const TrackedCode* arrived = nullptr;

    std::optional<size_t> IndexOf(const Call& call) const;
    int32_t UnitOf(const Call& call, size_t index) const;
    bool Arrives(const TrackedCode& code, size_t index) const;
    bool Watches(const TrackedCode& code) const {
      return code.watched_since_ns <= look.previous.time_ns;
    }
  };

  // Whether a frame is in another pass or call than at the look before.
  enum class Repeat : uint8_t { kNo, kNext, kUnknown };

  void OnLeft(const TrackLook& look);
  void Follow(View view, const TrackedCodes& codes);
  static bool IsSameEntry(const View& view, const Call& call);
  // A call that another track may have ended at this frame is surely over.
  void TakeFrame(uint64_t id, uint64_t frame);
  static bool HasEnded(const View& view, const Call& call);
  static StepMark EndOf(const View& view, const Call& call);
  void Open(const View& view, const TrackedCodePtr& code, size_t index);
  void Advance(const View& view, Call& call, size_t index);
  void AdvanceLoop(const View& view, Call& call, size_t index);
  static Repeat RepeatOf(const View& view, const Call& call, size_t index);
  // Ends an unwatched step once it has given way to the next.
  void GuessRepeat(const View& view, Call& call, size_t index);

  void Begin(uint64_t id, const Track& track, Call& call, StepMark mark);
  void End(uint64_t id, const Track& track, Call& call, StepMark mark);
  // Ends the calls from this one inwards, as their frames have gone.
  void Close(uint64_t id, Track& track, size_t first_call, const StepMark& mark);
  void Leave(uint64_t id, const Track& track, Call& call, StepMark mark);

  Emit emit_;
  std::map<uint64_t, Track> tracks_;  // Only those with calls. Zero is the thread.
  absl::flat_hash_map<uint64_t, RepeatFilter> repeats_;  // By watched address.
  absl::flat_hash_map<uint64_t, uint64_t> owners_;       // The track that had a frame last.
  uint64_t next_checked_ = 1;
  int64_t thread_seen_ns_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_TRACK_CALLS_H_
