#ifndef STEPSCOPE_STEPS_PYTHON_TRACK_SOURCE_H_
#define STEPSCOPE_STEPS_PYTHON_TRACK_SOURCE_H_

#include <cstdint>
#include <span>

#include "collector/process/target_process.h"
#include "steps/python/step_code.h"

namespace stepscope {

// What the source of named Python steps leaves to the one that follows tasks and greenlets.
class TrackSource {
 public:
  virtual ~TrackSource() = default;

  // Takes all the code that the user's names mean in a process, whenever that changes. It sets
  // `is_on_tracks` in those whose steps it makes, now or when it finds that they run in greenlets.
  virtual void OnNamedCode(const TargetProcess& process, std::span<const StepCodePtr> codes) = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_PYTHON_TRACK_SOURCE_H_
