#ifndef STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_
#define STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "steps/discovery/loop_choice.h"
#include "steps/discovery/loop_names.h"

namespace stepscope {

// The other candidates that a user might rather have as steps, each as its option and a remark.
std::vector<std::string> RunnersUp(
    const LoopChoice& choice, const Candidate& chosen,
    absl::FunctionRef<std::optional<SiteAddress>(const Site&)> address_of);

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_RUNNERS_UP_H_
