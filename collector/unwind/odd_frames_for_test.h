#ifndef STEPSCOPE_COLLECTOR_UNWIND_ODD_FRAMES_FOR_TEST_H_
#define STEPSCOPE_COLLECTOR_UNWIND_ODD_FRAMES_FOR_TEST_H_

namespace stepscope {

// Works for a moment under frames of many shapes: recursion, alloca, a realigned stack, a callback
// from the C library, the vDSO, a PLT stub and a signal handler.
void RunUnderOddFrames(int round);

}  // namespace stepscope

#endif  // STEPSCOPE_COLLECTOR_UNWIND_ODD_FRAMES_FOR_TEST_H_
