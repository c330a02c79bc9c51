#ifndef STEPSCOPE_STEPS_NATIVE_PROBE_RIGHTS_H_
#define STEPSCOPE_STEPS_NATIVE_PROBE_RIGHTS_H_

#include <string>

#include "collector/process/target_process.h"
#include "steps/native/probe_plan.h"

namespace stepscope {

// Why the person who has asked for a run may not have these uprobes, or else an empty string.
//
// A uprobe writes into code with the daemon's rights. It belongs to a file, and outlasts an exec.
// No one can remove it in time if the new program is setuid, so it must never be in a file that
// such a program could load.
std::string WhyNotProbe(const TargetProcess& process, const ElfFile& file, const ProbePlan& plan);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_NATIVE_PROBE_RIGHTS_H_
