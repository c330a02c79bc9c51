#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_NAMES_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_NAMES_H_

#include <optional>
#include <string>

#include "collector/feed/watchpoint.h"
#include "collector/python/python_processes.h"
#include "steps/discovery/trail.h"
#include "steps/step_spec.h"

namespace stepscope {

// Where a site is, in the terms that probes take.
struct SiteAddress {
  // Nothing if no option could name it, as for a comprehension. `python` is the process's, or null.
  static std::optional<SiteAddress> Of(const Site& site, const PythonProcess* python);

  StepSpec spec;  // Without its text and series.
  // For Python, in that process. Nothing if it cannot be watched.
  std::optional<Watchpoint> watchpoint;
};

// What people are told of a site. For native code it reads symbols and debug information.
struct SiteName {
  static SiteName Of(const Site& site, const SiteAddress& address);

  std::string name;      // "train.py:42"
  std::string option;    // What --loop takes for it.
  std::string function;  // The one that it is in.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_NAMES_H_
