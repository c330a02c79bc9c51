#ifndef STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_
#define STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_

#include <string>
#include <vector>

#include "steps/discovery/loop_choice.h"
#include "steps/discovery/target.h"

namespace stepscope {

// The other places that could have been chosen, each as an option and a remark.
std::vector<std::string> RunnersUp(const LoopChoice& choice, const LoopTally& chosen,
                                   Target& target);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_
