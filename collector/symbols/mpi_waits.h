#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_MPI_WAITS_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_MPI_WAITS_H_

#include "model/stack.h"

namespace stepscope {

// MPI's libraries wait for another rank by polling all their channels in turn, which no single
// machine loop shows. The standard says which calls wait. So this is true for a stack inside one of
// those, unless it is copying or reducing a message, or has been called back into the job's code.
bool PollsInMpi(const Stack& stack);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_MPI_WAITS_H_
