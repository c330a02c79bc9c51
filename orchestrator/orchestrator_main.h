#ifndef STEPSCOPE_ORCHESTRATOR_ORCHESTRATOR_MAIN_H_
#define STEPSCOPE_ORCHESTRATOR_ORCHESTRATOR_MAIN_H_

#include <span>
#include <string>

namespace stepscope {

// stepscope-orchestrator: stores the runs that daemons send, and serves them.
int OrchestratorMain(std::span<const std::string> arguments);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_ORCHESTRATOR_MAIN_H_
