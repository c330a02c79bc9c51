#ifndef STEPSCOPE_STEPS_NAMED_MARK_H_
#define STEPSCOPE_STEPS_NAMED_MARK_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "model/step_labels.h"

namespace stepscope {

// One message from a job about a named step. docs/formats.md has the layout.
struct Mark {
  enum class Kind : uint8_t {
    kBegin = 'B',
    kLabel = 'L',
    kEnd = 'E',
    kPast = 'P',
    kExpect = 'X',
  };

  // Nothing if it is cut short or of an unknown kind. Unknown fields are skipped.
  static std::optional<Mark> Parse(std::span<const uint8_t> bytes);

  Kind kind = Kind::kBegin;
  bool failed = false;
  bool interleaved = false;
  bool unannounced = false;  // The job was not marking yet when the step began.
  uint64_t token = 0;        // Tells a process's open steps apart.
  std::string name;
  StepLabels labels;
  int64_t wall_ns = 0;
  std::optional<int64_t> cpu_ns;
};

// A counter adds to one of its name, and anything else replaces what has its name. Returns false if
// some attribute had no room.
bool MergeLabels(StepLabels more, StepLabels* labels);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NAMED_MARK_H_
