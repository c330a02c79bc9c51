#ifndef STEPSCOPE_MODEL_NOTICE_H_
#define STEPSCOPE_MODEL_NOTICE_H_

#include <cstdint>
#include <string>

namespace stepscope {

// Something the user should know. render/notices.h puts it into words.
struct Notice {
  // These are the values of stepscope.v1.Notice.Code, which says what fields each one uses.
  enum class Code : uint8_t {
    kUnspecified,

    // Why the steps are windows of time.
    kNoLoop,
    kLoopTooFast,
    kLoopNotCountable,
    kLoopsInGeneratedCode,

    // How steps are cut. `subject` is the option that named them, or the loop's name.
    kLoopHasNoLandmark,
    kProbeTooBusy,
    kWatchpointsTooCostly,
    kWatchpointCost,
    kRegistersFull,
    kRegistersHeld,
    kCodeNotWatchable,
    kNoWatchpoints,
    kFailuresUnseen,
    kNoProbes,
    kSomeCallsUnprobed,
    kSharedCode,

    // Why items are no longer counted at the place `subject`.
    kItemsTooFast,
    kItemsTooCostly,

    // Named steps.
    kMalformedMark,
    kTooManyOpenSteps,
    kTooManyAttributes,
    kTooManyStepNames,
    kTooManyMarks,

    // What stacks lack.
    kPythonUnreadable,
    kDebugInfoTooLarge,
    kDebugInfoOverBudget,
    kModuleUnreadable,
    kModuleOverwritten,
    kKernelNamesHidden,

    // What the run lacks for want of rights.
    kProcessForbidden,
    kNoBpf,
    kNoKernelFrames,
    kNoProcessMemory,

    // What the daemon has changed.
    kOutputFileLost,
    kRateCapped,
    kRateLowered,
    kRateRaised,
    kProbesOverBudget,

    // As kItemsTooFast.
    kItemsOfRemadeCode,

    kStepsTimedInTurns,
    kTaskSwitchesUnseen,

    kGpuUnreadable,

    // As kRateLowered.
    kWaitRateChanged,
  };

  Code code = Code::kUnspecified;
  int32_t pid = 0;
  std::string subject;
  std::string detail;
  int64_t count = 0;
  int64_t duration_ns = 0;
  double share = 0;
  double allowed_share = 0;

  bool operator==(const Notice&) const = default;
};

}  // namespace stepscope

#endif  // STEPSCOPE_MODEL_NOTICE_H_
