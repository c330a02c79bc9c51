#ifndef STEPSCOPE_TIMELINE_OPEN_STEPS_H_
#define STEPSCOPE_TIMELINE_OPEN_STEPS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "model/step.h"
#include "timeline/step_account.h"

namespace stepscope {

struct OpenStep {
  Step step;
  Moment begin;  // On its track's clock.
  StackPtr scope;
  StepAccount account;
  uint64_t token = 0;
  bool interleaved = false;
  bool is_parent = false;  // A step that has ended gives its index as the parent's.
  std::optional<int64_t> unwatched_before_ns;  // Only for a step that has begun at a hit.
};

// Those of one track, outermost first.
struct OpenSteps : std::vector<OpenStep> {
  // The innermost step that the mark means, which is then no longer open.
  std::optional<OpenStep> Take(const StepMark& mark) {
    const auto found = std::find_if(rbegin(), rend(), [&](const OpenStep& step) {
      return step.step.id.series == mark.series && (mark.token == 0 || step.token == mark.token);
    });
    if (found == rend()) return std::nullopt;
    OpenStep taken = std::move(*found);
    erase(std::next(found).base());
    return taken;
  }

  uint32_t SeriesMask() const {
    uint32_t mask = 0;
    for (const OpenStep& step : *this) mask |= 1U << step.step.id.series;
    return mask;
  }
};

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_OPEN_STEPS_H_
