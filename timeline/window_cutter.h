#ifndef STEPSCOPE_TIMELINE_WINDOW_CUTTER_H_
#define STEPSCOPE_TIMELINE_WINDOW_CUTTER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "model/event.h"

namespace stepscope {

// Finds one thread's totals at the edges of time windows, where the thread itself reports nothing.
// The totals are known at each of its events, at both ends of a wait, and at readings, which the
// collector takes just after each edge. An edge is interpolated between the nearest two:
//
//   sample      wait start     edge  reading            wait end
//     *-------------*------------|-----*--------------------*
//
// An edge is settled only once the thread has been heard from after it, because a wait across the
// edge is reported when it ends.
class WindowCutter {
 public:
  WindowCutter(const Moment& start, int64_t window_ns);

  void Note(const Moment& known);
  // The next edge at or before the noted time `time_ns`, if any.
  std::optional<Moment> TakeEdge(int64_t time_ns);

 private:
  int64_t window_ns_;
  int64_t next_edge_ns_;
  Moment before_;               // The latest known moment before the next edge.
  std::vector<Moment> beyond_;  // Those at or after it, in time order.
};

// The parts of a wait before and after `time_ns`, which lies inside it.
std::pair<Sample, Sample> SplitWait(const Sample& wait, int64_t time_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_TIMELINE_WINDOW_CUTTER_H_
