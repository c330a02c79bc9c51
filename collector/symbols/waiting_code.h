#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_WAITING_CODE_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_WAITING_CODE_H_

#include "model/stack.h"

namespace stepscope {

// Notes whether a stack is in a GPU driver's wait, or hands a request to a disk. Only the names of
// drivers and of the kernel count, since a job's own say nothing of what it does. Pure.
void LabelWaits(Stack& stack);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_WAITING_CODE_H_
