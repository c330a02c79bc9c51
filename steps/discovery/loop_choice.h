#ifndef STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_
#define STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "steps/discovery/thread_loops.h"

namespace stepscope {

// Decides which of one thread's sites makes its steps: the outermost loop that comes round, unless
// loops within it divide it, as batches do an epoch.
//
//   for epoch in range(90):          divided: 500 passes of the next take 80% of it
//       for batch in loader:         chosen
//           for micro in parts:      4 passes are too few to divide
//               model(micro)
//                 for layer in self: another package's loop, in a pass of under 8 s
class LoopChoice {
 public:
  struct Circumstances {
    int64_t now_ns = 0;
    bool is_last_look = false;
    bool is_helper = false;  // It is not the target's main thread.
    std::function<bool(SiteId)> is_adopted;
  };

  LoopChoice(const ThreadLoops& thread, Circumstances circumstances);

  // One that could make steps now, and does not yet. Null if there is none.
  const LoopTally* Best() const;
  // Those that may yet be chosen, outer ones first.
  std::vector<const LoopTally*> Undecided() const;
  // The outermost loop that holds most of the thread's time, whatever else it is. May be null.
  const LoopTally* Dominant() const;
  const std::vector<const LoopTally*>& candidates() const { return candidates_; }

  // Of the thread's time since it was first seen, less that in other loops that make steps.
  double ShareOf(const LoopTally& loop) const;

 private:
  // Whether a site is as good as not there: a pool's loop, a poll, or a function that runs once.
  bool IsTransparent(const LoopTally& loop) const;
  bool IsViable(const LoopTally& loop) const;
  bool IsRuledOut(const LoopTally& loop) const;
  bool Divides(const LoopTally& inner, const LoopTally& outer) const;
  bool IsDivided(const LoopTally& outer) const;
  bool GivesWay(const LoopTally& outer, const LoopTally& inner) const;
  bool AwaitsInnerLoop(const LoopTally& outer) const;
  bool MayBeChosen(const LoopTally& loop) const;
  // The candidates around it that are not transparent.
  std::vector<const LoopTally*> Around(const LoopTally& loop) const;

  const ThreadLoops& thread_;
  const Circumstances now_;
  std::vector<const LoopTally*> candidates_;  // Outer ones first.
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_LOOP_CHOICE_H_
