#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_SURVEY_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_SURVEY_H_

#include <cstdint>
#include <vector>

#include "steps/discovery/trail.h"

namespace stepscope {

// What a trail shows of one site.
struct SiteStats {
  bool LiesIn(const SiteStats& other) const;
  // It does little but wait for time to pass, in one place.
  bool polls() const { return nap_ns >= time_ns / 10 * 9 && cpu_ns < time_ns / 20; }

  Site site;
  std::vector<Site::Id> outer;  // Outermost first.
  bool recursive = false;
  bool importing = false;
  // A loop of the job's own coroutine, run by a library's loop. It goes on while it is on no stack.
  bool is_task = false;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
  int64_t moved_ns = 0;  // The end of its latest sight that is no ongoing wait.
  int64_t time_ns = 0;
  int64_t cpu_ns = 0;
  int64_t nap_ns = 0;
  size_t sights = 0;
  std::vector<int64_t> turns;  // When it was seen to have come round.
};

// The sites in a trail, outer ones before those in them. Pure.
std::vector<SiteStats> SurveySites(const Trail& trail);

// The functions that have not been studied, and that much of a trail's latest time lies in.
// Outermost first.
std::vector<const Routine*> WorthStudying(const Trail& trail);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_SURVEY_H_
