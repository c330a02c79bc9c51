#ifndef STEPSCOPE_STEPS_DISCOVERY_PROBE_PLANNER_H_
#define STEPSCOPE_STEPS_DISCOVERY_PROBE_PLANNER_H_

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "steps/discovery/target.h"
#include "steps/discovery/thread_loops.h"

namespace stepscope {

// Shares out one thread's probes: first to the landmarks of loops that make steps, and then to
// trials, of which each loop gets its likeliest before any gets its second.
class ProbePlanner {
 public:
  // Takes the loops that need a landmark, the most important first.
  void Plan(ThreadLoops& thread, std::span<const SiteId> sites, int64_t now_ns, Target& target);
  void OnProbeChange(const ProbeChange& change);

  bool HasLandmark(SiteId site) const;

 private:
  struct Trial {
    int64_t began_ns = 0;  // Zero unless it is under way.
    int64_t retry_ns = 0;
    int64_t pause_ns = 0;
  };
  struct Candidates {
    std::vector<ProbeId> probes;
    int64_t asked_ns = 0;
    int64_t pause_ns = 0;
  };

  // Those that may be armed for the loop now, the likeliest first.
  std::vector<ProbeRequest> RequestsFor(const ThreadId& thread, LoopTally& loop, int64_t now_ns,
                                        Target& target);
  static void Postpone(Trial& trial, int64_t now_ns);

  std::map<std::pair<SiteId, ProbeId>, Trial> trials_;
  std::map<SiteId, Candidates> candidates_;
  std::vector<ProbeRequest> requests_;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_PROBE_PLANNER_H_
