#ifndef STEPSCOPE_STEPS_DISCOVERY_TARGET_H_
#define STEPSCOPE_STEPS_DISCOVERY_TARGET_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "steps/discovery/observation.h"

namespace stepscope {

// What people are told of a site.
struct SiteName {
  std::string name;      // "train.py:42". Empty if it has none.
  std::string option;    // What --loop takes for it.
  std::string function;  // The one that it is in.
  bool serves = false;   // It has been seen to wait for clients.
};

struct ProbeRequest {
  bool operator==(const ProbeRequest&) const = default;

  ProbeId probe = 0;
  SiteId site = 0;
  bool is_trial = false;
};

// What discovery may ask of the target: a live one, or a trace of one.
class Target {
 public:
  virtual ~Target() = default;

  virtual SiteName NameOf(SiteId site) = 0;
  virtual std::string NameOfCounter(uint32_t counter) = 0;
  // The probes that might time a site's passes, the likeliest first.
  virtual std::vector<ProbeId> LandmarksOf(const ThreadId& thread, SiteId site) = 0;
  // Replaces a thread's probes. What comes of it is told later, in ProbeChanges.
  virtual void SetProbes(const ThreadId& thread, std::span<const ProbeRequest> probes) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_TARGET_H_
