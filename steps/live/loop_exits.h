#ifndef STEPSCOPE_STEPS_LIVE_LOOP_EXITS_H_
#define STEPSCOPE_STEPS_LIVE_LOOP_EXITS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "model/event.h"
#include "steps/discovery/observation.h"

namespace stepscope {

// Ends the last pass of a --loop that runs from one arrival at a place to the next, once the thread
// is seen outside the loop around that place. Pure.
class LoopExits {
 public:
  struct ArrivalPlace {
    // The loop, or else a function, whose loop is the nearest around its calls.
    SiteId site = 0;
    bool is_function = false;
    bool is_last_test = false;  // An arrival may only find that the loop is over.
  };

  explicit LoopExits(std::function<void(StepMark)> emit) : emit_(std::move(emit)) {}

  void OnArrival(const StepMark& mark, const ArrivalPlace& place);
  void OnObservation(const Observation& seen);
  void OnThreadEnd(int32_t tid);

 private:
  struct Pass {
    ArrivalPlace place;
    SiteId loop = 0;  // Zero until it has been seen, since paths leave some code out.
    Moment previous;
    bool is_open = false;
    bool was_seen = false;
  };

  const std::function<void(StepMark)> emit_;
  std::map<std::pair<int32_t, uint32_t>, Pass> passes_;  // By thread and series.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_LIVE_LOOP_EXITS_H_
