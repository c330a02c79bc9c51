#ifndef STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_WORK_H_
#define STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_WORK_H_

#include "model/stack.h"

namespace stepscope {

// Notes from a stack's kernel frames whether it hands a request to a disk, handles a page fault,
// reclaims or compacts memory, or reads from swap.
void LabelKernelWork(Stack& stack);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_SYMBOLS_KERNEL_WORK_H_
