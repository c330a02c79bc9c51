#ifndef STEPSCOPE_STEPS_DISCOVERY_FIRST_PASSES_H_
#define STEPSCOPE_STEPS_DISCOVERY_FIRST_PASSES_H_

#include <cstdint>
#include <vector>

#include "model/event.h"

namespace stepscope {

// A counter is found some passes into its loop. These mend one thread's marks from before then.

// Marks the passes that only samples showed as uncounted, if the first number that was read says
// that there were more, and the quickest timed pass would have fitted between two samples. The
// loop's period does not tell that yet, since warming up and the probes on trial lengthen it.
void DoubtFirstPasses(std::vector<StepMark>& marks, int64_t first_number, int64_t stride);

// Numbers them by counting back. `spans_runs` says that the counter goes on from run to run.
void NumberEarlierPasses(std::vector<StepMark>& marks, int64_t stride, bool spans_runs);

// Turns an uncounted stretch at the start of the marks into the passes that the numbers say it
// held, unless so many could not have run in it. With a period of 10 and a first number of 0:
//
//   time     0         25        35        45
//   before   |uncounted          |pass 2   |pass 3
//   after    |pass 0   |pass 1   |pass 2   |pass 3
//
// The first pass gets the time that is left over, since that is the one that warms up.
void CountFirstPasses(std::vector<StepMark>& marks, int64_t first_number, int64_t stride,
                      int64_t period_ns);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_FIRST_PASSES_H_
