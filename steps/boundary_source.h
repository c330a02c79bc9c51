#ifndef STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_
#define STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_

#include <cstdint>
#include <string>

#include "collector/observer.h"
#include "steps/step_spec.h"

namespace stepscope {

// A way of telling where steps begin and end. It adds step marks to the collector's output.
class BoundarySource : public Observer {
 public:
  // Removes a series' probes for good. Its boundaries then come from samples.
  virtual void UseSamplesFor(uint32_t /*series*/) {}
  // One bit for each series that the user has named, and that has boundaries.
  virtual uint32_t FoundSeries() const { return 0; }
  // Why a name has none, and the remedy. Empty if the source knows nothing that bears on it. Can
  // take a second.
  virtual std::string Explain(const StepSpec& /*spec*/) const { return ""; }
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_BOUNDARY_SOURCE_H_
