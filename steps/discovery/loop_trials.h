#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_TRIALS_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_TRIALS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "collector/feed/watchpoint.h"
#include "collector/perf/perf_ring.h"
#include "model/event.h"
#include "steps/discovery/loop_choice.h"

namespace stepscope {

// Counts arrivals at sites with debug registers. Samples cannot tell a long pass from many short
// ones, and a probe in a hot loop would ruin the job. So the kernel itself turns each of these off
// after kMaxHits, which bounds a trial's cost at about a millisecond whatever the loop.
class LoopTrials {
 public:
  static constexpr size_t kMaxHits = 128;

  struct Request {
    Site::Id id;
    ThreadId thread;
    // One of the two.
    uint64_t instruction = 0;
    std::optional<Watchpoint> watchpoint;
    bool comes_round = false;  // By its samples.
  };

  explicit LoopTrials(bool allowed) : available_(allowed) {}

  // False if the host has no debug registers, others hold all of the thread's, or it switches so
  // often that loading them would slow it.
  bool CanMeasure(int32_t tid) const {
    return available_ && tid != crowded_tid_ && !restless_since_ns_.contains(tid);
  }

  // Takes in the hits so far, and ends the trials that are over. Returns whether a hit was new.
  bool Update(int64_t now_ns);

  // Keeps these going or, as far as the registers allow, begins them. All are of one thread.
  // Without `may_repeat`, one that has ended stays so.
  void Want(std::span<const Request> requests, int64_t now_ns, bool may_repeat);

  // Ends a thread's trials, but for one.
  void End(int32_t tid, const std::optional<Site::Id>& except = std::nullopt);

  // For a thread that watchpoints slow. Ends its trials once they could have shown a fast loop.
  void CutShort(int32_t tid, int64_t now_ns);

  // For a loop whose pace has changed.
  void Forget(const Site::Id& id);

  // Null if there is none.
  const Measurement* Find(int32_t tid, const Site::Id& id) const;

  // The share of a CPU that a watchpoint would cost the process at its context switches.
  double SwitchCost(int32_t tid, const Site::Id& id) const;

 private:
  struct Trial {
    void Read(int64_t now_ns);

    int32_t pid = 0;
    bool says_nothing = false;  // It was cut short before it had seen a few passes.
    std::optional<PerfRing> ring;
    Measurement measurement;
    int64_t wanted_ns = 0;
    uint64_t switches = 0;  // Of its process, as it began.
    uint64_t thread_switches = 0;
  };

  bool MakeRoom(int32_t tid, int64_t now_ns);
  void Begin(const Request& request, int64_t now_ns);

  bool available_;
  int32_t crowded_tid_ = 0;
  std::map<int32_t, int64_t> restless_since_ns_;  // By thread.
  std::map<std::pair<int32_t, Site::Id>, Trial> trials_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_TRIALS_H_
