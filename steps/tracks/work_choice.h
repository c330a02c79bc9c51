#ifndef STEPSCOPE_STEPS_TRACKS_WORK_CHOICE_H_
#define STEPSCOPE_STEPS_TRACKS_WORK_CHOICE_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "model/event.h"
#include "steps/loop_search.h"
#include "steps/series_names.h"
#include "steps/tracks/work_sites.h"

namespace stepscope {

// Why a site wants watchpoints, the best reason first.
enum class RegisterClaim : uint8_t {
  kSteps,
  kStepsThatSuspend,  // The probe of switches counts them too.
  kLikelyCandidate,
  kCandidate,
  kIdleSteps,
  kNone,
};

// Chooses the sites whose calls or passes are a run's steps. Each candidate is cut into steps from
// the start. Those are its evidence, and become late marks if it is chosen. Pure.
//
//   async def main():                          one call, which never ends
//       await gather(*(worker() for _ in range(8)))
//   async def worker():                        eight calls, which do not end either
//       for job in jobs:                       90 passes in the first second: chosen
//           await handle(job)
//
// In a server each handler is a series of its own.
class WorkChoice {
 public:
  struct Names {
    std::string series;
    std::string flag;
    std::string function;
  };

  // `series` must outlive it.
  WorkChoice(SeriesNames* series, std::function<void(Event)> output)
      : names_(series), output_(std::move(output)) {}

  // `outer` has the sites around it in the look. Returns false if it has no room for the site.
  bool OnSeen(uint64_t key, const WorkSite& site, const TrackLook& look, const ThreadId& thread,
              const std::vector<uint64_t>& outer, absl::FunctionRef<Names()> names);
  // `length_ns` is as TrackCalls gives it. Returns whether the site makes steps.
  bool OnMark(uint64_t key, StepMark mark, int64_t length_ns);
  void Decide(int64_t now_ns, bool is_last, absl::FunctionRef<Rival(const ThreadId&)> rival_of);

  RegisterClaim ClaimToRegisters(uint64_t key, int64_t now_ns) const;
  bool IsRefused(uint64_t key) const;
  std::optional<uint32_t> SeriesOf(uint64_t key) const;
  // The earliest time for which late marks may come, or INT64_MAX.
  int64_t HoldFrom(int64_t now_ns) const;

 private:
  struct Candidate {
    bool is_loop() const { return site.loop != nullptr; }
    bool LiesIn(uint64_t key) const { return std::ranges::count(outer, key) > 0; }

    WorkSite site;  // Only its flags hold, and whether it has a loop.
    Names names;
    ThreadId thread;
    std::vector<uint64_t> outer;
    int64_t first_ns = 0;
    int64_t active_ns = 0;
    int64_t samples = 0;
    int64_t cpu_ns = 0;
    int64_t suspensions = 0;
    int64_t sleeps = 0;
    int64_t begun = 0;
    int64_t ended = 0;
    int64_t length_ns = 0;
    std::vector<StepMark> marks;
    std::optional<uint32_t> series;
    bool is_refused = false;
    bool begins_anew = false;  // A step has begun after another had ended, unlike a pool's workers.
  };

  struct Now {
    int64_t time_ns;
    bool is_last;
    bool HasWaited(const Candidate& one, int64_t ns) const {
      return is_last || time_ns - one.first_ns >= ns;
    }
  };

  bool IsHopeful(const Candidate& one, int64_t now_ns) const;
  static bool Repeats(const Candidate& one, const Now& now);
  static bool Divides(const Candidate& inner, const Candidate& outer);
  static bool Polls(const Candidate& one);
  bool HandsOutWork(const Candidate& loop) const;
  bool IsRequest(uint64_t key, const Candidate& one, const Now& now) const;
  bool IsOwnLoop(uint64_t key, const Candidate& one, const Now& now) const;
  bool IsOwnTask(uint64_t key, const Candidate& one, const Now& now) const;
  bool Any(absl::FunctionRef<bool(uint64_t key, const Candidate&)> holds) const;
  void Adopt(Candidate& one);

  SeriesNames* names_;
  std::function<void(Event)> output_;
  std::map<uint64_t, Candidate> candidates_;
  int64_t swept_ns_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_TRACKS_WORK_CHOICE_H_
